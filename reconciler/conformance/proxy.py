"""Proxies on loopback that break the wire on demand.

Each runs in a thread of its own, so it serves subprocesses and event loops alike.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

import h11
import httpx
from anyio.from_thread import start_blocking_portal

from reconciler.conformance.faults import Fault, Hang, Refuse, Request
from reconciler.conformance.link import CHUNK, Link, reset
from reconciler.conformance.rule import Rule


class Proxy:
    """Forwards any TCP protocol from `host` and `port` to a backend, within its `with` block."""

    host = "127.0.0.1"
    _head_ends = b""
    _tls: ssl.SSLContext | None = None
    _backend_tls: ssl.SSLContext | None = None

    def __init__(self, host: str, port: int) -> None:
        self.count = 0
        """Requests received, whatever became of them."""
        self._backend = (host, port)
        self._rules: list[Rule] = []
        self._recordings: dict[object, list[Request]] = {}
        self._clients: set[asyncio.StreamWriter] = set()
        self._links: set[Link] = set()
        self._listener: asyncio.Server | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # Bound but never listening, so that no one takes the port while we refuse.
            claim = stack.enter_context(socket.socket())
            claim.bind((self.host, 0))
            claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            self.port: int = claim.getsockname()[1]
            self._portal = stack.enter_context(start_blocking_portal())
            self._portal.call(self._listen)
            stack.callback(self._portal.call, self._refuse)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def inject(
        self, fault: Fault, *, when: Callable[[Request], bool] | None = None, nth: int | None = None
    ) -> Rule:
        """Strike each new request for which `when` holds, or only the `nth` of them, from 1."""
        if isinstance(fault, Refuse) and (when or nth):
            raise ValueError("Refuse comes before any request; to pick among them, use Reset")
        rule = Rule(fault, when, nth, lambda rule: self._portal.call(self._withdraw, rule))
        self._portal.call(self._rules.append, rule)
        if isinstance(fault, Refuse):
            self._portal.call(self._refuse)
        return rule

    def sever(self) -> None:
        """Reset every open connection, watches too."""
        self._portal.call(self._sever)

    @contextmanager
    def record(self) -> Iterator[list[Request]]:
        """The requests that arrive within the block."""
        token = object()
        requests: list[Request] = []
        self._portal.call(self._recordings.__setitem__, token, requests)
        try:
            yield requests
        finally:
            self._portal.call(self._recordings.pop, token)

    async def _next_request(self, reader: asyncio.StreamReader) -> tuple[bytes, Request] | None:
        data = await reader.read(CHUNK)
        return (data, Request(data)) if data else None

    def _rule_for(self, request: Request) -> Rule | None:
        self.count += 1
        for requests in self._recordings.values():
            requests.append(request)
        return next((rule for rule in self._rules if rule.takes(request)), None)

    async def _withdraw(self, rule: Rule) -> None:
        self._rules = [other for other in self._rules if other is not rule]
        for link in self._links:
            if link.rule is rule and isinstance(rule.fault, Hang):
                reset(link.client[1])
        if not self._listener and not any(isinstance(each.fault, Refuse) for each in self._rules):
            await self._listen()

    async def _listen(self) -> None:
        self._listener = await asyncio.start_server(
            self._serve, self.host, self.port, reuse_port=True, ssl=self._tls, limit=CHUNK
        )

    def _refuse(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None
        self._sever()

    def _sever(self) -> None:
        for client in self._clients:
            reset(client)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(writer)
        # Python 3.11 logs a traceback for a handler that ends cancelled.
        with suppress(OSError, asyncio.CancelledError), ExitStack() as stack:
            stack.callback(self._clients.remove, writer)
            stack.callback(writer.close)
            if not self._listener:  # accepted just before we began to refuse
                return
            backend = await asyncio.open_connection(*self._backend, ssl=self._backend_tls)
            link = Link(
                (reader, writer), backend, self._next_request, self._rule_for, self._head_ends
            )
            self._links.add(link)
            stack.callback(self._links.remove, link)
            await link.run()


class HttpProxy(Proxy):
    """Reads whole HTTP/1.1 requests, and streams replies through as they come.

    With `tls` it serves HTTPS. `backend_tls` is what it reaches an `https` backend with.
    """

    _head_ends = b"\r\n\r\n"

    def __init__(
        self,
        url: str,
        *,
        tls: ssl.SSLContext | None = None,
        backend_tls: ssl.SSLContext | None = None,
    ) -> None:
        self._url = httpx.URL(url)
        secure = self._url.scheme == "https"
        super().__init__(self._url.host, self._url.port or (443 if secure else 80))
        self._tls = tls
        self._backend_tls = (backend_tls or ssl.create_default_context()) if secure else None

    @property
    def url(self) -> str:
        """The backend's URL, path included, by way of the proxy."""
        scheme = "https" if self._tls else "http"
        return str(self._url.copy_with(scheme=scheme, host=self.host, port=self.port))

    async def _next_request(self, reader: asyncio.StreamReader) -> tuple[bytes, Request] | None:
        parser = h11.Connection(h11.SERVER)
        raw, body = bytearray(), bytearray()
        while not isinstance(event := parser.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Request):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
            elif data := await reader.read(CHUNK):
                raw += data
                parser.receive_data(data)
            else:
                return None
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        return bytes(raw), Request(bytes(body), head.method.decode(), head.target.decode(), headers)
