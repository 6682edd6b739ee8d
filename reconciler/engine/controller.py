"""One backend's loop. It is level-triggered: whatever wakes it, it decides from what it reads."""

from collections.abc import Callable, Mapping

import anyio

from reconciler.engine.passes import MovedError, Pass
from reconciler.engine.site import Site
from reconciler.model.address import Address
from reconciler.model.errors import StoreError
from reconciler.store.state import OutdatedStateError


class Controller:
    def __init__(
        self, site: Site, sites: Mapping[str, Site], announce: Callable[[set[Address]], None]
    ) -> None:
        self.site = site
        self.busy = False
        self._sites, self._announce = sites, announce
        self._generation = site.shared.ledger.generation

    def due(self) -> bool:
        site = self.site
        if self._generation != site.shared.ledger.generation:
            # An operator's command, which may concern anything.
            self._generation = site.shared.ledger.generation
            site.agenda.add(everything=True, survey=True)
        return site.agenda.due(site.shared.clock.now())

    async def step(self) -> None:
        """One pass over all that is due. If it breaks off, all is looked at again."""
        site, shared = self.site, self.site.shared
        one = Pass(site, self._sites, site.agenda.take())
        began, generation = shared.clock.monotonic(), shared.ledger.generation
        self.busy, finished = True, False
        try:
            self._announce(await one.run())
            site.passes += 1
            finished = True
        except (OutdatedStateError, MovedError):
            pass
        except KeyError:
            # State that was read anew may lack a scope. Such a pass could commit nothing anyway.
            if generation == shared.ledger.generation:
                raise
        finally:
            self.busy = False
            if not finished:
                site.agenda.add(everything=True, survey=True)
        if one.looked and finished:
            shared.monitor.passed(site.name, shared.clock.monotonic() - began)

    async def work(self, on_idle: Callable[[], None] = lambda: None) -> None:
        """Until the run is stopping."""
        site, shared = self.site, self.site.shared
        while not shared.stopping:
            if not self.due():
                on_idle()
                await site.agenda.sleep(shared.clock.now())
                continue
            try:
                await self.step()
                await anyio.lowlevel.checkpoint()
            except StoreError:
                if not shared.interval:
                    raise
                await anyio.sleep(1)
            except Exception as error:
                shared.monitor.crashed(site.name, error)
                await anyio.sleep(min(site.interval, 5))
