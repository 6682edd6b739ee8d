"""One controller for each declared backend."""

from collections.abc import Callable, Iterator

import anyio

from reconciler.engine.controller.controller import Controller
from reconciler.engine.controller.inputs import LiveInputs
from reconciler.engine.controller.workqueue import Work
from reconciler.engine.logs import tolerating
from reconciler.engine.runtime import Runtime
from reconciler.manifests.revision import Revision
from reconciler.model.deployment import ManifestsState
from reconciler.model.errors import LeaseLostError, OutdatedStateError, StoreError
from reconciler.model.state import Edits


class ControllerSet:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.by_name: dict[str, Controller] = {}
        self.inputs = LiveInputs(runtime, self.by_name)
        self._loaded = runtime.revision
        runtime.cache.on_outside_edit = self._requeue

    def __iter__(self) -> Iterator[Controller]:
        return iter(list(self.by_name.values()))

    async def use(self, revision: Revision) -> None:
        """Switch to a revision. The controllers of backends that it lacks must be stopped."""
        self._loaded = revision
        self.inputs.ask_for(revision)
        self.runtime.revision = await self.inputs.extend(revision) if self.inputs else revision
        gone = [self.by_name.pop(name) for name in self.by_name.keys() - revision.backends.keys()]
        for controller in gone:
            controller.scopes.release()
        for name, backend in revision.backends.items():
            if name not in self.by_name:
                self.by_name[name] = Controller(backend, self.runtime, self.by_name)
        self.refresh()
        for controller in gone:
            await controller.connection.close()
        await self._commit(self._drop_undeclared)

    async def read_inputs(self) -> bool:
        """Read the live inputs once, while no controller runs. Return whether members changed."""
        before = self.runtime.revision
        if self.inputs:
            await self.inputs.read_all()
            await self.revise()
        return self.runtime.revision is not before

    async def revise(self) -> None:
        """Take in the members that the live inputs give now."""
        loaded = self._loaded
        revision = await self.inputs.extend(loaded) if self.inputs else None
        before = self.runtime.revision
        if revision is None or loaded is not self._loaded or before.loaded is not loaded:
            return
        if (revision.sets, revision.resources) != (before.sets, before.resources):
            self.runtime.revision = revision
            for controller in self:
                controller.queue.add_work(Work(revised=True))

    async def record_manifests(self, manifests: ManifestsState) -> None:
        if manifests != self.runtime.cache.state.manifests:
            await self._commit(lambda: Edits(manifests=manifests))

    def refresh(self) -> None:
        for controller in self:
            controller.queue.add_work(Work(refresh=True))

    def stop(self) -> None:
        """Let each controller finish the batch that it is sending."""
        self.runtime.stopping = True
        for controller in self:
            controller.queue.add()

    async def close(self) -> None:
        """Store the outcomes in hand. Failing that, their intents stay in doubt, which is safe."""
        failures = (StoreError, LeaseLostError, OutdatedStateError)
        with anyio.move_on_after(3, shield=True):
            for _ in range(2):
                with tolerating("some outcomes are not stored", *failures):
                    await self.runtime.cache.flush()
        await self.runtime.running.aclose()
        for controller in self:
            await controller.connection.close()

    async def _commit(self, edits: Callable[[], Edits]) -> None:
        cache = self.runtime.cache
        while True:
            with tolerating("a command overtook a commit, which starts again", OutdatedStateError):
                return await cache.commit(edits(), cache.generation)

    def _drop_undeclared(self) -> Edits:
        """Drop what was said of backends that are gone. Their rows stay, and show as Unknown."""
        state, revision = self.runtime.cache.state, self.runtime.revision
        edits = Edits(backends=dict.fromkeys(state.backends.keys() - revision.backends.keys()))
        for entry_id, entry in state.entries.items():
            if entry.backend not in revision.backends and entry_id not in revision.resources:
                edits.entries[entry_id] = None
        return edits

    def _requeue(self, edits: Edits | None) -> None:
        """Queue what a command has touched, or everything if the whole state was read anew."""
        if edits is None:
            for controller in self:
                controller.queue.add(everything=True)
            return
        touched = {*edits.entries, *(row.address for row in edits.rows.values() if row)}
        forgotten = {scope for (scope, _), row in edits.rows.items() if row is None}
        for controller in self:
            progress, queue = controller.progress, controller.queue
            queue.notify(touched)
            queue.add(touched & progress.settled.keys())
            queue.add(progress.unsettled if forgotten or edits.pauses is not None else ())
            queue.add(touched & progress.unsettled)
            if not forgotten.isdisjoint(controller.scopes.ids.values()):
                controller.signals.resync_soon()  # It has a new stray to report.
