"""Listening, and serving inside the daemon's own event loop."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import anyio
import uvicorn
from starlette.applications import Starlette

from reconciler.model.errors import ReconcilerError, UsageError


def listen(address: str) -> socket.socket:
    """Before anything else starts, so that a port in use costs nothing.

    With no host, it listens on every address, of IPv4 and IPv6.
    """
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise UsageError(f"--listen should be HOST:PORT, such as 127.0.0.1:9440, not {address!r}")
    host = host.strip("[]")
    try:
        if not host and socket.has_dualstack_ipv6():
            listener = socket.create_server(
                ("", int(port)), family=socket.AF_INET6, dualstack_ipv6=True
            )
        else:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, int(port)), family=family)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ReconcilerError(
            f"cannot listen on {address}: {cause}; choose another with --listen"
        ) from None
    # Connections inherit this. Without it, each body waits 40 ms for its headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the daemon's to handle."""
        yield


async def serve(app: Starlette, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", ws="none", server_header=False
    )
    server = _Server(config)
    try:
        await server.serve([listener])
    finally:
        with anyio.move_on_after(1, shield=True):
            if server.started:
                await server.shutdown([listener])
