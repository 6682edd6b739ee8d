"""libvirt's events: a hint of where to look, and the only word that a domain was migrated."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import libvirt

from reconciler.providers import BackendError, Key
from reconciler.providers.vm.libvirt.connection import Connection, tidy

_EVENTS = (
    libvirt.VIR_DOMAIN_EVENT_ID_LIFECYCLE,
    libvirt.VIR_DOMAIN_EVENT_ID_METADATA_CHANGE,
    libvirt.VIR_DOMAIN_EVENT_ID_AGENT_LIFECYCLE,
)
_LEFT = (libvirt.VIR_DOMAIN_EVENT_STOPPED, libvirt.VIR_DOMAIN_EVENT_STOPPED_MIGRATED)
_ARRIVED = (libvirt.VIR_DOMAIN_EVENT_DEFINED, libvirt.VIR_DOMAIN_EVENT_STARTED)


async def watch(
    connection: Connection, wake: Callable[[Collection[Key] | None], None], migrated: set[Key]
) -> None:
    """Keep in `migrated` the domains that have left for another host, and not run here since."""
    loop = asyncio.get_running_loop()
    handle = (await connection.opened()).handle
    subscriptions: list[int] = []

    def heard(key: Key, kind: int, details: tuple[object, ...]) -> None:
        if kind == libvirt.VIR_DOMAIN_EVENT_ID_LIFECYCLE and details == _LEFT:
            migrated.add(key)
        elif kind == libvirt.VIR_DOMAIN_EVENT_ID_LIFECYCLE and details[0] in _ARRIVED:
            migrated.discard(key)
        wake([key])

    def on_event(_connection: Any, domain: Any, *details: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(heard, domain.UUIDString(), details[-1], details[:-1])

    def subscribe(kind: int, _connection: Any) -> None:
        subscriptions.append(handle.domainEventRegisterAny(None, kind, on_event, kind))

    def unsubscribe() -> None:
        for subscription in subscriptions:
            with suppress(libvirt.libvirtError):
                handle.domainEventDeregisterAny(subscription)

    try:
        for event in _EVENTS:
            await connection.read(partial(subscribe, event))
        wake(())
        while handle.isAlive():  # answered locally
            await anyio.sleep(1)
        raise BackendError("Unreachable", "the connection to libvirt was lost")
    finally:
        await tidy(unsubscribe)
