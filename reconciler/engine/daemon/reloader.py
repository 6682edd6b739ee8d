"""Follows the manifests on disk, and keeps the last good revision.

It polls, which also sees a swapped link, a remounted ConfigMap and a network file system.
"""

import time
from collections.abc import Collection, Sequence
from typing import Protocol

import anyio
import structlog

from reconciler.engine.runtime import manifests_state
from reconciler.engine.threads import Wakeup, in_thread
from reconciler.manifests.removals import Lifecycles, lifecycles, note_edit
from reconciler.manifests.revision import Revision
from reconciler.model.address import Address
from reconciler.model.clock import Clock
from reconciler.model.commit import Ancestry, Commit
from reconciler.model.deployment import ManifestsState
from reconciler.model.errors import ManifestError, Problem
from reconciler.model.lifecycle import Lifecycle
from reconciler.model.value import replace
from reconciler.store.database import Database
from reconciler.store.lease import Loaded

_POLL_SECONDS = 0.2
# Many files are polled less often while none changes: with this share of a core, or this often.
_IDLE_SHARE, _IDLE_SECONDS = 0.002, 1
# How long an edit waits for the disk to rest, so that a file is not read while it is written.
_RESTLESS_SECONDS = 1
_LOOK_SECONDS = 2
_MOST_LOGGED = 20

log = structlog.get_logger()


class ManifestSource(Protocol):
    def fingerprint(self) -> object: ...
    def load(self) -> Revision: ...


class Reloader:
    def __init__(self, source: ManifestSource, clock: Clock) -> None:
        self.revision: Revision | None = None
        self.problems: Sequence[Problem] = ()
        self.rejected: Commit | None = None
        """The commit that `problems` are those of, unless it is the one that is enforced."""
        self.unfetched: Sequence[Problem] = ()
        """Those of `problems` that say why the newest manifests could not be had."""
        self.valid_since: float | None = None
        """A monotonic time."""
        self.changed = Wakeup()
        """Set after each load, good or bad."""
        self.news = 0
        """Grows whenever a replica that only observes has a reason to try for the lead again."""
        self.guards: dict[Address, Lifecycle] = {}
        """The last guards of what was loaded and then removed. They outlast a lost lease."""
        self._source, self._clock = source, clock
        self._loading = anyio.Lock()
        self._loaded_at = 0.0
        self._fingerprint: object = None

    def loaded(self) -> Loaded | None:
        age = self._clock.monotonic() - self._loaded_at
        return Loaded(self.revision.digest, age) if self.revision else None

    def state(self) -> ManifestsState:
        state = manifests_state(self.revision, self.problems)
        return replace(state, rejected=self.rejected, unfetched=tuple(map(str, self.unfetched)))

    async def ancestry(self, revision: str, earlier: str) -> Ancestry:
        """Files have no commits, so each revision simply follows the one before."""
        return Ancestry()

    async def skipped_guards(
        self, revision: Revision, earlier: str, removed: Collection[Address], *, seen: bool
    ) -> Lifecycles | None:
        """As `Follower.skipped_guards`. Files keep nothing of the edits between two loads."""
        return {}

    def sync(self) -> None:
        """Look for new manifests at once. Files are polled all the time anyway."""

    async def hear_standbys(self, database: Database, owner: str) -> None:
        """The leader calls this often. Replicas that read files have nothing to share."""

    async def keep_up_with_leader(self, database: Database, owner: str) -> None:
        """Called before each try for the lease."""

    async def is_on_disk(self, revision: Revision) -> bool:
        """Whether loading now would give this revision again."""
        with anyio.move_on_after(_LOOK_SECONDS):
            current = await in_thread(self._source.fingerprint)
            return revision is self.revision and current == self._fingerprint and not self.problems
        return False

    async def run(self) -> None:
        await self._load_if_changed()
        previous = self._fingerprint
        restless_since: float | None = None
        while True:
            began = self._clock.monotonic()
            current, cpu = await in_thread(self._timed_fingerprint)
            pause = 20 * (self._clock.monotonic() - began)
            if current == self._fingerprint:
                restless_since, pause = None, max(pause, min(cpu / _IDLE_SHARE, _IDLE_SECONDS))
            elif restless_since is None:
                restless_since = began
            elif current == previous or began - restless_since > _RESTLESS_SECONDS:
                await self._load_if_changed()
                restless_since = None
            previous = current
            await anyio.sleep(min(max(_POLL_SECONDS, pause), 5))

    def _timed_fingerprint(self) -> tuple[object, float]:
        began = time.thread_time()
        return self._source.fingerprint(), time.thread_time() - began

    async def _load_if_changed(self) -> None:
        async with self._loading:
            if (current := await in_thread(self._source.fingerprint)) != self._fingerprint:
                await self._load(current)

    async def _load(self, fingerprint: object) -> None:
        began = self._clock.monotonic()
        try:
            self._accept(await in_thread(self._source.load), began)
        except ManifestError as error:
            self._note_problems(error.problems)
        except Exception as error:
            log.exception("the manifests could not be loaded")
            self._note_problems([Problem("manifests", 0, f"{type(error).__name__}: {error}")])
        self._fingerprint = fingerprint
        self.changed.set()

    def _accept(self, revision: Revision, began: float) -> None:
        new = self.revision is None or self.revision.digest != revision.digest
        if new:
            self._loaded_at, self.news = began, self.news + 1
        if new or (self.problems and not revision.problems):
            name = revision.commit or revision.digest
            log.info("manifests loaded", resources=len(revision.resources), revision=name)
        if new and revision.warnings:
            shown = [str(warning) for warning in revision.warnings[:_MOST_LOGGED]]
            log.warning("the manifests leave things out", count=len(revision.warnings), notes=shown)
        if new and self.revision:
            note_edit(self.guards, lifecycles(self.revision), lifecycles(revision))
        self.revision = revision
        self._note_problems(revision.problems)

    def _note_problems(self, problems: Sequence[Problem]) -> None:
        if problems and problems != self.problems:
            then = "the last good revision is enforced" if self.revision else "nothing is written"
            shown = [str(problem) for problem in problems[:_MOST_LOGGED]]
            what = "cannot be fetched" if set(problems) == set(self.unfetched) else "are invalid"
            log.error(f"the manifests {what}; {then}", count=len(problems), problems=shown)
        self.problems = problems
        self.valid_since = None if problems else self.valid_since or self._clock.monotonic()
