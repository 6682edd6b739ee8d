"""One controller per declared backend, and the news that they pass to one another."""

from contextlib import suppress

import anyio

from reconciler.engine.controller import Controller
from reconciler.engine.shared import Shared
from reconciler.engine.site import Site
from reconciler.manifests.revision import Revision
from reconciler.model.address import Address
from reconciler.model.errors import LeaseLostError, StoreError
from reconciler.model.state import Edits
from reconciler.store.state import OutdatedStateError


class Fleet:
    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.sites: dict[str, Site] = {}
        self.controllers: dict[str, Controller] = {}

    async def use(self, revision: Revision) -> None:
        """The controllers of backends that are gone must have been stopped."""
        self.shared.revision = revision
        gone = [self.sites.pop(name) for name in self.sites.keys() - revision.backends.keys()]
        for site in gone:
            site.binding.release()
            del self.controllers[site.name]
        for name, backend in revision.backends.items():
            if name not in self.sites:
                self.sites[name] = Site.of(backend, self.shared)
                self.controllers[name] = Controller(self.sites[name], self.sites, self._announce)
            self.sites[name].backend = backend
            self.sites[name].agenda.add(survey=True)
        for site in gone:
            await site.connection.close()
        while True:
            with suppress(OutdatedStateError):
                return await self._drop_undeclared()

    def wake(self) -> None:
        for site in self.sites.values():
            site.agenda.add()

    async def close(self) -> None:
        """Stores the outcomes in hand. Failing that, their intents stay in doubt, which is safe."""
        with anyio.move_on_after(3, shield=True):
            for _ in range(2):
                with suppress(StoreError, LeaseLostError, OutdatedStateError):
                    await self.shared.ledger.flush()
        for site in self.sites.values():
            await site.connection.close()

    async def _drop_undeclared(self) -> None:
        """What was said of a backend that is gone. Its rows stay, and are reported as Unknown."""
        ledger, revision = self.shared.ledger, self.shared.revision
        edits = Edits(
            backends=dict.fromkeys(ledger.state.backends.keys() - revision.backends.keys())
        )
        for entry_id, entry in ledger.state.entries.items():
            if entry.backend not in revision.backends and entry_id not in revision.resources:
                edits.entries[entry_id] = None
        await ledger.commit(edits, ledger.generation)

    def _announce(self, changed: set[Address]) -> None:
        if changed:
            outputs = not changed.isdisjoint(self.shared.revision.wanted)
            for site in self.sites.values():
                site.agenda.hear(changed)
                site.agenda.add(references=outputs)
