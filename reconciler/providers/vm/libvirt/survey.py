"""Seeing a host's domains. Only libvirt's "no such domain", asked by UUID, means deleted."""

from collections.abc import Collection
from functools import partial
from typing import Any

import libvirt

from reconciler.providers import Absent, BackendError, Key, Observation, Present
from reconciler.providers.failures import as_unknown
from reconciler.providers.vm.libvirt.connection import Connection, unless
from reconciler.providers.vm.libvirt.domain import read_domain


async def read_key(connection: Connection, key: Key) -> Observation:
    return await _guarded(connection, partial(_by_key, key))


async def read_all(connection: Connection) -> dict[Key, Observation]:
    """One request lists them with their state. libvirt has none for everyone's XML."""
    listed = await connection.read(lambda c: c.getAllDomainStats(libvirt.VIR_DOMAIN_STATS_STATE))
    seen: dict[Key, Observation] = {}
    for handle, stats in listed:
        read = partial(_unless_gone, handle, stats["state.state"])
        observation = await _guarded(connection, read)
        if not isinstance(observation, Absent):
            seen[handle.UUIDString()] = observation
    return seen


async def observe(
    connection: Connection, keys: Collection[Key], whole: bool
) -> dict[Key, Observation]:
    seen = {
        key: each
        for key, each in (await read_all(connection) if whole else {}).items()
        if key in keys or (isinstance(each, Present) and each.mark)
    }
    for key in keys:
        if key not in seen:  # access rules filter a listing without a word
            seen[key] = await read_key(connection, key)
    return seen


async def _guarded(connection: Connection, read: partial[Observation]) -> Observation:
    """One domain's trouble is its own, but the connection's is everyone's."""
    try:
        return await connection.read(read)
    except BackendError as error:
        if error.reason in ("Timeout", "Unreachable"):
            raise
        return as_unknown(error)


def _by_key(key: Key, connection: Any) -> Observation:
    def read() -> Observation:
        handle = connection.lookupByUUIDString(key)
        return read_domain(connection, handle, handle.state()[0])

    return unless(libvirt.VIR_ERR_NO_DOMAIN, read) or Absent()


def _unless_gone(handle: Any, state: int, connection: Any) -> Observation:
    return unless(libvirt.VIR_ERR_NO_DOMAIN, read_domain, connection, handle, state) or Absent()
