"""Follows a ref for the daemon, and keeps to the last good commit when that fails."""

import logging
from collections.abc import Collection, Sequence

from reconciler.manifests.copies import Checkout
from reconciler.manifests.git.cache import Cache, LastGood, split_ref
from reconciler.manifests.git.checkouts import check_out
from reconciler.manifests.git.loading import at_commits, check_roots, commits_in
from reconciler.manifests.git.log import ancestry, describe, parents_since
from reconciler.manifests.git.program import GitError
from reconciler.manifests.git.skipped import MOST_COMMITS, guards_in
from reconciler.manifests.loader import Loader
from reconciler.manifests.partial_saves import PartialSaves
from reconciler.manifests.removals import Lifecycles, lifecycles
from reconciler.manifests.revision import Revision
from reconciler.manifests.scratch import Directory
from reconciler.manifests.unit_choice import Unit
from reconciler.manifests.units import Units
from reconciler.model.address import Address
from reconciler.model.clock import Clock
from reconciler.model.commit import Ancestry, Commit
from reconciler.model.digest import digest
from reconciler.model.errors import ManifestError, Problem
from reconciler.model.lifecycle import Lifecycle
from reconciler.model.value import Value, replace

log = logging.getLogger("reconciler")


class Head(Value):
    """The remote had this commit at some instant between two readings of the monotonic clock."""

    commit: str
    after: float
    before: float


class Follower:
    """`load` and `fall_back_to` must not run at the same time. All else may."""

    def __init__(
        self,
        cache: Cache,
        ref: str,
        roots: Sequence[str],
        units: Sequence[str],
        clock: Clock,
        grace: float = 0,
    ) -> None:
        check_roots(roots)
        split_ref(ref)
        self.fault: str | None = "it has not answered yet"
        """Why the last fetch failed."""
        self.rejected: Commit | None = None
        """The remote's commit, if the last load found its manifests invalid."""
        self.unfetched: Sequence[Problem] = ()
        """The problems of the last load that are no fault of any manifest."""
        self._cache, self._ref, self._clock = cache, ref, clock
        self._roots, self._globs = roots, units
        self._key = digest(ref, repr(list(roots)), repr(list(units)))
        self._home = Directory("checkout")
        self._saves = PartialSaves(grace, clock)
        self._history = self._new_history()
        self._head: Head | None = None
        self._confirmed: Head | None = None
        self._remembered: LastGood | None = None
        self._checkout_fault = ""
        self._reloads = 0

    def fetch(self) -> None:
        after = self._clock.monotonic()
        try:
            commit = self._cache.fetch(self._ref, failure=self._checkout_fault)
        except GitError as error:
            self.fault = str(error)
        else:
            head = Head(commit, after, self._clock.monotonic())
            if self._confirmed and self._confirmed.commit == commit:
                self._confirmed = head
            self._head, self.fault = head, None
        self._reloads += bool(self._checkout_fault)

    def confirmed(self, revision: Revision) -> Head | None:
        """When the remote last had this revision's commit as its current one."""
        heads = (self._head, self._confirmed)
        return next((head for head in heads if head and head.commit == revision.commit), None)

    @property
    def head_commit(self) -> str:
        return self._head.commit if self._head else ""

    @property
    def has_broken_units(self) -> bool:
        return bool(self._history.revision and self._history.revision.problems)

    def fall_back_to(self, enforced: str) -> None:
        """Take what has this digest as the last good revision, if the cache has its commits."""
        self._restore()
        commits = commits_in(enforced)
        if self._has(commits) and self._replay(commits):
            self._reloads += 1

    def fingerprint(self) -> object:
        """Covers files outside the repository too, which a manifest may name."""
        return self.head_commit, self.fault, self._reloads, self._history.loader.fingerprint()

    def load(self) -> Revision:
        """The newest good revision, with all that is wrong now. Raises `ManifestError` if none."""
        head, fault, name = self._head, self.fault, self._cache.remote.name
        self._restore()
        rejected: list[Problem] = []
        unfetched = [Problem(name, 0, fault)] if fault else []
        self.rejected, self._checkout_fault = None, ""
        if head:
            try:
                self._history.advance(head.commit)
                self._confirmed = head
            except ManifestError as error:
                if self._history.loader.hindered:
                    unfetched += error.problems
                else:
                    rejected = [
                        *error.problems,
                        Problem(name, 0, f"commit {head.commit} is rejected"),
                    ]
                    self.rejected = self._describe(head.commit)
            except GitError as error:
                self._checkout_fault = str(error)
                unfetched.append(Problem(name, 0, f"cannot check out {head.commit}: {error}"))
        problems, self.unfetched = [*rejected, *unfetched], unfetched
        history = self._history
        if not (history.revision and history.revision.checkout):
            raise ManifestError(problems)
        self._publish(history.revision.checkout)
        self._remember(history.revision)
        own = () if rejected else history.revision.problems
        return replace(history.revision, problems=(*own, *problems))

    def ancestry(self, commit: str, earlier: str) -> Ancestry:
        if earlier:
            self._has([earlier])
        return ancestry(self._cache.git_directory, commit, earlier)

    def skipped_guards(
        self, commit: str, earlier: str, removed: Collection[Address], *, seen: bool
    ) -> Lifecycles | None:
        """Return what last guarded these addresses since `earlier`, or None if not known yet.

        With `seen`, the guards in `earlier` itself are known already.
        """
        try:
            if self._has([commit, earlier]):
                parents = self._commits_between(commit, earlier)
            elif self.fault:
                parents = None
            else:  # It was rewritten, and nothing tells where the new history begins.
                parents = parents_since(self._cache.git_directory, commit, "", MOST_COMMITS)
            if parents is None:
                return None
            if len(parents) > MOST_COMMITS:
                cause = f"more than {MOST_COMMITS} commits came at once"
                log.warning("what was removed is taken to be protected", extra={"cause": cause})
                return dict.fromkeys(removed, Lifecycle(protect=True))
            apart = _History(self._cache, self._roots, self._globs, self._home, PartialSaves())
            return guards_in(parents, apart.lifecycles_at, removed, earlier if seen else "")
        except GitError as error:
            log.warning("earlier commits cannot be read", extra={"cause": str(error)})
            self._checkout_fault = str(error)  # The next fetch then mends a damaged cache.
            return None

    def _commits_between(self, commit: str, earlier: str) -> dict[str, tuple[str, ...]] | None:
        """As `parents_since`, or None if that needs the remote, which is failing."""
        listing = (self._cache.git_directory, commit, earlier, MOST_COMMITS + 1)
        parents = parents_since(*listing)
        if len(parents) <= MOST_COMMITS and all(parents.values()):
            return parents
        # In a shallow cache, a branch that forked long ago seems to bring all history along.
        deep = self._has([f"{earlier}~{MOST_COMMITS}"])
        return parents_since(*listing) if deep or not self.fault else None

    def _has(self, commits: Sequence[str]) -> bool:
        """A remote that is failing is not waited for."""
        if self.fault:
            return all(map(self._cache.has, commits))
        return self._cache.reach(self._ref, commits)

    def _describe(self, commit: str) -> Commit:
        try:
            return describe(self._cache.git_directory, commit)
        except GitError as error:
            log.warning("a commit's author cannot be read", extra={"cause": f"{commit}: {error}"})
            return Commit(commit)

    def _new_history(self) -> "_History":
        return _History(self._cache, self._roots, self._globs, self._home, self._saves)

    def _restore(self) -> None:
        if self._remembered is None:
            self._remembered = good = self._cache.last_good(self._key)
            if self._replay(good.commits):
                at = self._clock.monotonic() - max(0, self._clock.now() - good.confirmed_at)
                self._confirmed = Head(good.commits[-1], at, at)

    def _replay(self, commits: Sequence[str]) -> bool:
        history = self._new_history()
        try:
            for commit in commits:
                history.advance(commit)
        except (ManifestError, GitError) as error:
            log.warning(
                "an earlier commit cannot be loaded", extra={"cause": f"{commits}: {error}"}
            )
            return False
        if commits:
            self._history = history
        return bool(commits)

    def _publish(self, checkout: Checkout) -> None:
        """A Backend's own files, such as a kubeconfig, are read through this link."""
        if checkout.place.resolve() != checkout.files:
            draft = self._home.path / "draft"
            draft.symlink_to(checkout.files)
            draft.replace(checkout.place)

    def _remember(self, revision: Revision) -> None:
        """Before it is enforced, so that a restart never finds an older one."""
        commits, head = self._history.commits, self.confirmed(revision)
        if self._remembered and commits == self._remembered.commits:
            return
        at = self._clock.now() - (self._clock.monotonic() - head.after) if head else 0
        good = LastGood(commits=commits, confirmed_at=at)
        try:
            self._cache.remember(self._key, good)
            self._remembered = good
        except (GitError, OSError) as error:
            log.warning(
                "the last good commit will not outlast a restart", extra={"cause": str(error)}
            )


class _History:
    """The commits that were accepted, as far as they still have a part in the revision."""

    def __init__(
        self,
        cache: Cache,
        roots: Sequence[str],
        globs: Sequence[str],
        home: Directory,
        saves: PartialSaves,
    ) -> None:
        self._cache, self._place = cache, home.path / "files"
        self._units = Units(globs) if globs else None
        self.loader = Loader(roots, units=self._units, saves=saves)
        self.revision: Revision | None = None
        self.commits: tuple[str, ...] = ()
        self._kept_from: dict[Unit, str] = {}
        self._latest: tuple[str, Checkout] | None = None

    def advance(self, commit: str) -> None:
        """Raises `ManifestError` or `GitError`, and then stays as it was."""
        if not self._latest or self._latest[0] != commit:
            self._latest = commit, check_out(self._cache.git_directory, commit, self._place)
        revision = self.loader.load(self._latest[1])
        broken = self._units.broken if self._units else ()
        previous = self.commits[-1] if self.commits else commit
        self._kept_from = {unit: self._kept_from.get(unit, previous) for unit in broken}
        needed = set(self._kept_from.values()) - {commit}
        self.commits = (*(each for each in self.commits if each in needed), commit)
        self.revision = at_commits(revision, self.commits, self._cache)

    def lifecycles_at(self, commit: str, before: Lifecycles) -> Lifecycles:
        """Return what the commit declares. An invalid one removes nothing. Raises `GitError`."""
        try:
            self.advance(commit)
        except ManifestError as error:
            if self.loader.hindered:
                raise GitError(str(error.problems[0])) from None
            return {**before, **lifecycles(self.loader.valid_part())}
        assert self.revision is not None
        return lifecycles(self.revision)
