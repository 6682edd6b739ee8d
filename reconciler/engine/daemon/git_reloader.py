"""Follows a Git repository, and keeps replicas from going back to an older commit.

A replica may lead with a commit other than the last one enforced only if the remote has confirmed
it since. A stale copy therefore never wins, while a revert or a force-push is followed.
"""

from collections.abc import Collection, Sequence
from functools import partial

import anyio
import structlog

from reconciler.engine.daemon.reloader import Reloader
from reconciler.engine.threads import Wakeup, in_store, in_thread
from reconciler.manifests.git.follower import Follower
from reconciler.manifests.removals import Lifecycles
from reconciler.manifests.revision import Revision
from reconciler.model.address import Address
from reconciler.model.clock import Clock
from reconciler.model.commit import Ancestry
from reconciler.model.deployment import ManifestsState
from reconciler.model.errors import Problem
from reconciler.model.value import replace
from reconciler.store import sources
from reconciler.store.database import Database
from reconciler.store.lease import Loaded

# After this, a remote that hangs no longer keeps the cached commit from being enforced.
_FIRST_FETCH_SECONDS = 5
_BETWEEN_FETCHES_SECONDS = 0.2
_NEVER_CONFIRMED = 1e9

log = structlog.get_logger()


class GitReloader(Reloader):
    def __init__(self, follower: Follower, clock: Clock, interval: float) -> None:
        super().__init__(follower, clock)
        self._follower, self._interval = follower, interval
        self._asked = Wakeup()
        self._must_pass_on = False
        self._heard_request = self._heard_revision = self._answered = ""
        self._followed: object = None

    def loaded(self) -> Loaded | None:
        if self.revision is None:
            return None
        if head := self._follower.confirmed(self.revision):
            age = self._clock.monotonic() - head.after
            return Loaded(self.revision.digest, age, leeway=head.before - head.after)
        return Loaded(self.revision.digest, _NEVER_CONFIRMED, leeway=_NEVER_CONFIRMED)

    def state(self) -> ManifestsState:
        return replace(super().state(), answered=self._answered)

    async def ancestry(self, revision: str, earlier: str) -> Ancestry:
        return await in_thread(lambda: self._follower.ancestry(revision, earlier))

    async def skipped_guards(
        self, revision: Revision, earlier: str, removed: Collection[Address], *, seen: bool
    ) -> Lifecycles | None:
        if not (removed and earlier) or earlier == revision.commit:
            return {}
        read = partial(self._follower.skipped_guards, revision.commit, earlier, removed, seen=seen)
        try:
            return await in_thread(read)
        except Exception:
            log.exception("earlier commits could not be loaded")
            return None

    def sync(self) -> None:
        self._must_pass_on = True
        self._asked.set()

    async def run(self) -> None:
        fetched = anyio.Event()
        async with anyio.create_task_group() as group:
            group.start_soon(self._keep_fetching, fetched)
            with anyio.move_on_after(_FIRST_FETCH_SECONDS):
                await fetched.wait()
            await super().run()

    async def hear_standbys(self, database: Database, owner: str) -> None:
        self._must_pass_on = False
        request = await in_store(sources.last_sync_request, database, owner)
        if request != self._heard_request:
            self._heard_request = request
            self._asked.set()

    async def keep_up_with_leader(self, database: Database, owner: str) -> None:
        if self._must_pass_on:
            self._must_pass_on = False
            await in_store(sources.request_sync, database, owner)
        enforced, ours = await in_store(sources.last_enforced, database, owner), self.loaded()
        if enforced is None or (ours and ours.digest == enforced.digest):
            return
        if enforced.digest != self._heard_revision:
            self._heard_revision = enforced.digest
            self._asked.set()
        # What is last good depends on which commits a replica happened to see, so take theirs.
        behind = not ours or enforced.age < ours.age or self._follower.has_broken_units
        attempt = enforced.digest, self._follower.head_commit
        if self.problems and behind and attempt != self._followed:
            self._followed = attempt
            async with self._loading:
                await in_thread(lambda: self._follower.fall_back_to(enforced.digest))
            await self._load_if_changed()

    def _note_problems(self, problems: Sequence[Problem]) -> None:
        self.rejected, self.unfetched = self._follower.rejected, self._follower.unfetched
        super()._note_problems(problems)

    async def _keep_fetching(self, fetched: anyio.Event) -> None:
        while True:
            request = self._heard_request
            await in_thread(self._follower.fetch)
            await self._load_if_changed()
            if not self._follower.fault:
                self._answered, self.news = request, self.news + 1
                self.changed.set()
            fetched.set()
            await anyio.sleep(_BETWEEN_FETCHES_SECONDS)
            await self._asked.wait(self._interval)
