"""Opens the manifests and the database the way each kind of command needs them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler.cli.terminal import note
from reconciler.model.errors import StoreError, UsageError

if TYPE_CHECKING:
    from reconciler.manifests.git.cache import Cache
    from reconciler.manifests.revision import Revision
    from reconciler.manifests.units import Units
    from reconciler.model.state import State
    from reconciler.store.database import Database
    from reconciler.store.state import StateStore


@dataclass(frozen=True)
class GitOptions:
    url: str | None = None
    given_ref: str | None = None
    cache_directory: Path | None = None

    @property
    def ref(self) -> str:
        return "HEAD" if self.given_ref is None else self.given_ref

    def cache(self) -> "Cache | None":
        """None if the manifests do not come from Git."""
        if self.url is None:
            if self.given_ref is not None:
                raise UsageError("--git-ref needs --git")
            return None
        from reconciler.manifests.git.cache import Cache
        from reconciler.manifests.git.remote import Remote

        return Cache(Remote.parse(self.url), self.cache_directory)


_NO_GIT = GitOptions()
_NO_DATABASE = "there is no database at {}; `reconciler apply` or `run` creates it"


def load_manifests(
    paths: Sequence[str], git: GitOptions = _NO_GIT, units: "Units | None" = None
) -> "Revision":
    """With `units`, the problems of those that are broken are in the revision."""
    from reconciler.manifests.loader import Loader

    loader = Loader(paths, units=units, once=True)
    if cache := git.cache():
        from reconciler.manifests.git.loading import at_commits, fetched

        commit = fetched(cache, git.ref, paths)
        revision = at_commits(loader.load(commit.checkout), [commit.id], cache)
    else:
        revision = loader.load()
    for warning in revision.warnings:
        note(f"warning: {warning}")
    return revision


@contextmanager
def existing_store(
    url: str, owner: str | None, *, to_change: bool = False
) -> Iterator["StateStore"]:
    from reconciler.store import owners
    from reconciler.store.state import StateStore

    with existing_database(url) as database:
        owner = owners.owner_for_reading(database, owner)
        if complaint := owners.absent_owner(database, owner):
            if to_change:
                raise UsageError(complaint)
            note(f"note: {complaint}")
        yield StateStore(database, owner)


def stored_state(url: str, owner: str | None) -> "State":
    """For a command that needs nothing else of the database."""
    from reconciler.store.reading import reading

    with reading(_with_password(url)) as (name, stored):
        if not stored:
            raise StoreError(_NO_DATABASE.format(name))
        owner = stored.owner_for_reading(owner)
        if complaint := stored.absent_owner(owner, name):
            note(f"note: {complaint}")
        return stored.state(owner)[0]


@contextmanager
def existing_database(url: str) -> Iterator["Database"]:
    from reconciler.store import schema
    from reconciler.store.database import Database

    with closing(Database(_with_password(url))) as database:
        if not schema.exists(database):
            raise StoreError(_NO_DATABASE.format(database.name))
        yield database


def _with_password(url: str) -> str:
    """Advice names the database without its password, which the environment may have."""
    if not (configured := os.environ.get("RECONCILER_DATABASE", "")).startswith("postgres"):
        return url
    from reconciler.store.database import public_url

    return configured if public_url(configured) == url else url
