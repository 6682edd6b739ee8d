"""Seeing a host's domains. Only libvirt's "no such domain", asked by UUID, means deleted."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import libvirt

from reconciler.providers import Absent, BackendError, Key, Observation, Present
from reconciler.providers.support.failures import as_unknown
from reconciler.providers.vm.libvirt.addresses import Addresses
from reconciler.providers.vm.libvirt.connection import Connection, unless
from reconciler.providers.vm.libvirt.domain import read_domain


class Survey:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._addresses = Addresses()

    async def read_key(self, key: Key) -> Observation:
        def read(connection: Any) -> Observation:
            handle = connection.lookupByUUIDString(key)
            state, reason = handle.state()
            return read_domain(connection, handle, (state, reason), self._addresses, measure=True)

        return await self._guarded(read)

    async def read_all(self, measured: Collection[Key] = ()) -> dict[Key, Observation]:
        """One request lists them with their state. libvirt has none for everyone's XML."""
        wanted = libvirt.VIR_DOMAIN_STATS_STATE
        seen: dict[Key, Observation] = {}
        for handle, stats in await self._connection.read(lambda c: c.getAllDomainStats(wanted)):
            state = (stats["state.state"], stats["state.reason"])
            read = partial(read_domain, handle=handle, state=state, addresses=self._addresses)
            observation = await self._guarded(
                partial(read, measure=handle.UUIDString() in measured)
            )
            if not isinstance(observation, Absent):
                seen[handle.UUIDString()] = observation
        return seen

    async def observe(self, keys: Collection[Key], whole: bool) -> dict[Key, Observation]:
        seen = {
            key: each
            for key, each in (await self.read_all(keys) if whole else {}).items()
            if key in keys or (isinstance(each, Present) and each.mark)
        }
        for key in keys:
            if key not in seen:  # access rules filter a listing without a word
                seen[key] = await self.read_key(key)
        return seen

    async def _guarded(self, read: Callable[[Any], Observation]) -> Observation:
        """One domain's trouble is its own, but the connection's is everyone's."""
        try:
            found = await self._connection.read(partial(unless, libvirt.VIR_ERR_NO_DOMAIN, read))
        except BackendError as error:
            if error.reason in ("Timeout", "Unreachable"):
                raise
            return as_unknown(error)
        return found or Absent()
