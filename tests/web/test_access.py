"""Who gets the page and the API. Every connection here is from and to loopback."""

import socket
from base64 import b64encode
from pathlib import Path

import pytest
from starlette.datastructures import Headers

from reconciler.web import server
from reconciler.web.access import Access
from testbed.command import Daemon, eventually
from testbed.tools import Unavailable
from tests.production.zone import Zone, record

TOKEN = "s3cret:tökén"
GUARDED = ("/", "/api/v1/resources")
OPEN = ("/healthz", "/readyz", "/metrics")


def basic(credentials):
    return b"Basic " + b64encode(credentials.encode())


def answer(access, **headers):
    raw = [(name.encode(), value) for name, value in headers.items()]
    refusal = access.refusal(Headers(raw=raw))
    return refusal.status_code if refusal else 200


@pytest.mark.parametrize("loopback", [True, False])
@pytest.mark.parametrize(
    ("authorization", "status"),
    [
        (f"Bearer {TOKEN}".encode(), 200),
        (f"bearer  {TOKEN}".encode(), 200),
        (basic(f"anyone:{TOKEN}"), 200),
        (basic(f":{TOKEN}"), 200),
        (b"", 401),
        (b"Bearer ", 401),
        (f"Bearer {TOKEN[:-1]}".encode(), 401),
        (f"Bearer {TOKEN}x".encode(), 401),
        (f"Digest {TOKEN}".encode(), 401),
        (basic("anyone:"), 401),
        (b"Basic \xff=not base64", 401),
    ],
)
def test_a_token_that_is_set_is_needed_everywhere(authorization, status, loopback):
    access = Access(TOKEN, loopback)
    assert answer(access, host=b"status.example.test", authorization=authorization) == status


@pytest.mark.parametrize(
    ("host", "status"),
    [
        (b"127.0.0.1:9440", 200),
        (b"LOCALHOST:9440", 200),
        (b"[::1]:9440", 200),
        (b"example.test", 403),
        (b"localhost.example.test", 403),
        (b"127.0.0.1.example.test:9440", 403),
        (b"[::1", 403),
        (b"", 403),
    ],
)
def test_without_a_token_only_loopback_names_are_served(host, status):
    assert answer(Access("", loopback=True), host=host) == status


class OnEveryInterface(Daemon):
    def command(self):
        return [*super().command(), "--listen", f"0.0.0.0:{self.port}"]


def test_beyond_loopback_without_a_token_only_probes_and_metrics_answer(workspace, etcd):
    workspace.write(Zone(etcd).backend(), record("web", "10.0.0.1"))
    with OnEveryInterface(workspace) as daemon:
        eventually(lambda: all(daemon.get(path).is_success for path in OPEN))

        for path in GUARDED:
            refused = daemon.get(path, {"Authorization": "Bearer"})
            assert refused.status_code == 401
            assert "--http-token" in refused.text
        assert "--http-token" in daemon.log()


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_with_no_host_it_listens_on_ipv4_and_ipv6(host):
    if host == "::1" and not Path("/proc/net/if_inet6").exists():
        raise Unavailable("listening on IPv6 needs a kernel that has it")
    with server.listen(":0") as listener:
        socket.create_connection((host, listener.getsockname()[1])).close()
        assert not server.is_loopback(listener)


def test_a_token_opens_the_page_and_the_api_and_is_never_shown(workspace, etcd):
    workspace.write(Zone(etcd).backend(), record("web", "10.0.0.1"))
    workspace.env["RECONCILER_HTTP_TOKEN"] = "from-a-file\n"
    bearer = {"Authorization": "Bearer from-a-file"}
    with workspace.daemon() as daemon:
        eventually(lambda: all("DnsRecord/web" in daemon.get(p, bearer).text for p in GUARDED))

        assert [daemon.get(path).status_code for path in GUARDED] == [401, 401]
        assert daemon.get("/").headers["WWW-Authenticate"].startswith("Basic")
        assert all(daemon.get(path).is_success for path in OPEN)
        shown = [daemon.get(path, bearer).text for path in (*GUARDED, *OPEN)]
        assert "from-a-file" not in "".join([*shown, daemon.log()])


@pytest.mark.parametrize(
    ("access", "offered", "reads", "acts"),
    [
        (Access("", True), "anything", 200, 403),
        (Access("reader", True), "reader", 200, 403),
        (Access("", True, "boss"), "", 200, 401),
        (Access("", False, "boss"), "", 401, 401),
        (Access("", False, "boss"), "boss", 200, 200),
        (Access("reader", True, "boss"), "reader", 200, 403),
        (Access("reader", True, "boss"), "boss", 200, 200),
    ],
)
def test_only_the_operators_token_acts_and_it_reads_too(access, offered, reads, acts):
    headers = Headers({"authorization": f"Bearer {offered}"})
    refusals = access.refusal(headers), access.operator_refusal(headers)
    assert [each.status_code if each else 200 for each in refusals] == [reads, acts]


def test_a_body_does_not_wait_for_its_headers_to_be_acknowledged():
    with server.listen("127.0.0.1:0") as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
