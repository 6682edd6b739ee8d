"""HTTP/1.1 connections, as a transport for httpx.

httpx's own transport passes every read and write through several locks and cancel scopes, which
is half of what a small request costs. aiohttp is as quick as this, but slow to import.
"""

import asyncio
import os
import select
import socket
import ssl
from collections.abc import AsyncIterator

import h11
import httpx

# Most load balancers keep an idle connection for 60 s.
KEEPALIVE_SECONDS = 45
_NEXT_ADDRESS_SECONDS = 0.25
_LARGEST_HEAD = 100 * 2**10
_MOST_UNREAD = 256 * 2**10


class KeepAliveTransport(httpx.AsyncBaseTransport):
    """Carries each request on an idle connection to its server, or else on a new one.

    Like httpx's own transport, it honours the request extensions `target` and `sni_hostname`.
    """

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._links: dict[_Link, tuple[str, bytes]] = {}
        """Each with its server."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        server = (request.url.scheme, request.url.netloc)
        idle = (link for link, to in self._links.items() if to == server and link.is_reusable())
        link = next(idle, None) or await self._connect(request)
        self._links = {each: to for each, to in self._links.items() if not each.closed}
        self._links[link] = server
        try:
            link.send(request)
            while not isinstance(head := await link.next_event(), h11.Response):
                pass  # such as 100 Continue
        except BaseException:
            link.abort()
            raise
        return httpx.Response(
            head.status_code,
            headers=head.headers.raw_items(),
            stream=_Body(link),
            extensions={"reason_phrase": head.reason},
        )

    async def aclose(self) -> None:
        for link in self._links:
            link.abort()

    async def _connect(self, request: httpx.Request) -> "_Link":
        url, secure = request.url, request.url.scheme == "https"
        if url.scheme not in ("http", "https"):
            raise httpx.ConnectError("the URL must start with https:// or http://")
        host = url.raw_host.decode()
        try:
            _, link = await asyncio.get_running_loop().create_connection(
                _Link,
                host,
                url.port or (443 if secure else 80),
                ssl=self._tls if secure else None,
                server_hostname=request.extensions.get("sni_hostname", host) if secure else None,
                happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS,
            )
        except (OSError, OverflowError) as error:
            raise httpx.ConnectError(_cause(error)) from None
        return link


def _cause(error: Exception) -> str:
    """Say in words why no connection was made. asyncio gives only a number and the address."""
    if isinstance(error, socket.gaierror):
        return f"its name cannot be resolved: {error.strerror}"
    if isinstance(error, OSError) and error.errno and not isinstance(error, ssl.SSLError):
        return os.strerror(error.errno).lower()
    # With several addresses, it joins their texts in a plain OSError.
    return "none of its addresses takes a connection" if type(error) is OSError else str(error)


class _Link(asyncio.Protocol):
    """One socket, and the state of HTTP on it."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self._http = h11.Connection(h11.CLIENT, _LARGEST_HEAD)
        self._arrived = asyncio.Event()
        self._error: Exception | None = None
        self.closed = False
        self._unread = 0
        self._expiry: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        if self._http.our_state is h11.IDLE:
            # Nothing was asked, so this must not pass for the answer to the next request.
            self.abort()
        elif data and not self.closed:
            self._http.receive_data(data)
            self._arrived.set()
            self._unread += len(data)
            if self._unread > _MOST_UNREAD:
                self._transport.pause_reading()

    def _read_on(self) -> None:
        if self._unread > _MOST_UNREAD:
            self._transport.resume_reading()
        self._unread = 0

    def connection_lost(self, error: Exception | None) -> None:
        # A reply that states no length ends with the connection, but not with a broken one.
        if not (error or self.closed):
            self._http.receive_data(b"")
        if self._expiry:
            self._expiry.cancel()
        self.closed, self._error = True, error
        self._arrived.set()

    def abort(self) -> None:
        if not self.closed:
            self.closed = True
            self._transport.abort()

    def is_reusable(self) -> bool:
        if self.closed or self._transport.is_closing() or self._http.our_state is not h11.IDLE:
            return False
        # The server may have hung up while the event loop was busy.
        waiting = select.poll()
        waiting.register(self._transport.get_extra_info("socket"), select.POLLIN)
        return not waiting.poll(0)

    def send(self, request: httpx.Request) -> None:
        if self._expiry:
            self._expiry.cancel()
        target = request.extensions.get("target") or request.url.raw_path
        try:
            head = h11.Request(method=request.method, target=target, headers=request.headers.raw)
        except h11.LocalProtocolError:
            # Its own message would quote the header, which may be a token.
            raise httpx.LocalProtocolError("the request's path or a header is not valid") from None
        events = (head, h11.Data(request.content), h11.EndOfMessage())
        self._transport.write(b"".join(self._http.send(event) or b"" for event in events))

    async def next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                if self.closed:
                    raise httpx.ReadError(str(self._error or ""))
                self._arrived.clear()
                self._read_on()
                await self._arrived.wait()
        except h11.RemoteProtocolError as error:
            if self.closed:
                raise httpx.ReadError("the connection was closed") from None
            raise httpx.RemoteProtocolError(str(error)) from None
        return event

    def finish(self) -> None:
        """Keep the connection only if its reply was read to the end, and nothing followed.

        It closes itself when idle for too long, or a burst of requests would leave its sockets
        open until the next burst.
        """
        done = self._http.our_state is self._http.their_state is h11.DONE
        if done and not self._http.trailing_data[0]:
            self._http.start_next_cycle()
            self._read_on()
            self._expiry = asyncio.get_running_loop().call_later(KEEPALIVE_SECONDS, self.abort)
        else:
            self.abort()


class _Body(httpx.AsyncByteStream):
    def __init__(self, link: _Link) -> None:
        self._link = link

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._link.next_event(), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        self._link.finish()
