"""Finds the guards that manifests had when they were removed, and that their rows lack.

A `protect` or a `keep` reaches a row only in a pass. No pass sees it if the removal is pushed along
with it, or follows it while the database is down.
"""

import time
from collections.abc import Collection

from reconciler.engine.controller.controller_set import ControllerSet
from reconciler.engine.daemon.reloader import Reloader
from reconciler.engine.threads import compute
from reconciler.manifests.removals import declared_by, lifecycles
from reconciler.manifests.revision import Revision
from reconciler.model.address import Address
from reconciler.model.deployment import Deployment
from reconciler.model.lifecycle import LastGuards, Lifecycle, safer
from reconciler.model.state import ObjectRecord

_RETRY_SECONDS = 5


class GuardFinder:
    def __init__(
        self, controllers: ControllerSet, manifests: Reloader, enforced: Deployment | None
    ) -> None:
        self._controllers, self._manifests = controllers, manifests
        self._guards = enforced.guards if enforced else LastGuards()
        self._commit = enforced.commit.id if enforced else ""
        self._revision: Revision | None = None
        self._retry_at = 0.0

    async def update(self, revision: Revision) -> LastGuards:
        """Give the controllers the guards for a revision, before they take it."""
        retry = self._guards.unread_since and time.monotonic() >= self._retry_at
        if revision is not self._revision or retry:
            self._guards = await self._find(revision)
            self._revision, self._commit = revision, revision.commit
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        runtime = self._controllers.runtime
        if runtime.last_guards != self._guards:
            runtime.last_guards = self._guards
            for controller in self._controllers:
                controller.queue.add(controller.progress.unsettled)
        return self._guards

    async def _find(self, revision: Revision) -> LastGuards:
        loaded = self._manifests.guards.copy()
        rows = list(self._controllers.runtime.cache.state.rows.values())
        removed = await compute(len(rows), lambda: _undeclared(rows, revision))
        names = {name for row in removed for name in declared_by(row)}
        for finished in loaded.keys() - names:
            self._manifests.guards.pop(finished, None)
        since = self._guards.unread_since or self._commit
        seen = self._revision is not None and not self._guards.unread_since
        skipped = await self._manifests.skipped_guards(revision, since, names, seen=seen)
        sources = (self._guards.by_address, loaded, skipped or {})
        lacking: dict[Address, Lifecycle] = {}
        for row in removed if any(sources) else ():
            lifecycle = row.lifecycle
            for name in (row.address, *declared_by(row)):
                for guard in (each[name] for each in sources if name in each):
                    lifecycle = safer(lifecycle, guard)
            if lifecycle is not row.lifecycle:
                lacking[row.address] = lifecycle
        return LastGuards(lacking, since if skipped is None else "")


def _undeclared(rows: Collection[ObjectRecord], revision: Revision) -> list[ObjectRecord]:
    declared = lifecycles(revision).keys()
    others = (row for row in rows if row.address not in declared and not row.foreign)
    return [row for row in others if declared.isdisjoint(declared_by(row))]
