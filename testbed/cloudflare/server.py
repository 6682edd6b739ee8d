"""The stand-in on a loopback port, with faults that tests place on chosen requests."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from testbed.cloudflare.api import ROOT, Api, Reply, Request
from testbed.cloudflare.records import Quirks

Perform = Callable[[], Reply]
# It may perform the request, now or later, or not at all. None closes the connection unanswered.
Fault = Callable[[Perform], Reply | None]


@dataclass
class Interception:
    when: Callable[[Request], bool]
    fault: Fault
    times: float
    hit: threading.Event = field(default_factory=threading.Event)


class CloudflareStandIn(Api):
    """Use it as a context manager, and give `url` and `token` to the client."""

    def __init__(self, quirks: Quirks | None = None) -> None:
        super().__init__(quirks)
        self.requests: list[Request] = []
        self._interceptions: list[Interception] = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, self))
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}{ROOT}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def writes(self) -> list[Request]:
        return [request for request in self.requests if request.writes]

    def intercept(
        self, when: Callable[[Request], bool], fault: Fault, times: float = math.inf
    ) -> threading.Event:
        """The event is set once the fault has struck."""
        interception = Interception(when, fault, times)
        with self._lock:
            self._interceptions.append(interception)
        return interception.hit

    def heal(self) -> None:
        with self._lock:
            self._interceptions.clear()
            for zone in self.zones.values():
                zone.unlisted.clear()

    def lose_reply(self, then: Callable[[], object] = lambda: None) -> threading.Event:
        """The next write lands, `then` runs, and the connection closes before the reply."""

        def fault(perform: Perform) -> None:
            perform()
            then()

        return self.intercept(lambda request: request.writes, fault, times=1)

    def delay_write(self) -> tuple[threading.Event, Perform]:
        """The next write gets no reply, and lands only when the returned function is called."""
        held: list[Perform] = []
        hit = self.intercept(lambda request: request.writes, held.append, times=1)
        return hit, lambda: held[0]()

    def serve(self, request: Request) -> Reply | None:
        with self._lock:
            self.requests.append(request)
            chosen = next((i for i in self._interceptions if i.times and i.when(request)), None)
            if chosen is None:
                return self.answer(request)
            chosen.times -= 1
        try:
            return chosen.fault(partial(self.answer, request))
        finally:
            chosen.hit.set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, stand_in: CloudflareStandIn, *args: object) -> None:
        self._stand_in = stand_in
        with suppress(ConnectionError):
            super().__init__(*args)

    def _exchange(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        authorization = self.headers.get("Authorization", "")
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), authorization, body)
        reply = self._stand_in.serve(request)
        if reply is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(reply.body)}
        for name, value in {**headers, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _exchange

    def log_message(self, *_: object) -> None:
        pass
