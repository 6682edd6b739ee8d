import json
import socket
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from secrets import token_hex

import httpx
import psycopg
import pytest

from reconciler.conformance import (
    HTTP_FAULTS,
    Cut,
    Hang,
    Hold,
    HttpProxy,
    LoseReply,
    Proxy,
    Refuse,
    Reset,
)
from testbed.etcd import Etcd


@pytest.fixture
def proxy(etcd):
    with HttpProxy(etcd.url) as proxy:
        yield proxy


@pytest.fixture
def client(proxy):
    with httpx.Client(base_url=proxy.url, timeout=30, verify=False, trust_env=False) as client:
        yield client


@pytest.fixture
def key():
    return f"/proxy/{token_hex(4)}"


def encoded(text):
    return b64encode(text.encode()).decode()


def put(client, key, value="1", **options):
    return client.post("/v3/kv/put", json={"key": encoded(key), "value": encoded(value)}, **options)


def test_requests_pass_whole_and_are_counted(proxy, client, etcd, key):
    with proxy.record() as requests:
        put(client, key)
        put(client, key, "x" * 1_000_000)
    put(client, f"{key}/later")
    assert etcd.get(key) == "x" * 1_000_000
    assert proxy.count == 3
    assert [(each.method, each.path) for each in requests] == [("POST", "/v3/kv/put")] * 2
    assert json.loads(requests[1].body)["value"] == encoded("x" * 1_000_000)


@pytest.mark.parametrize(
    ("fault", "error", "lands"),
    [
        (Refuse(), httpx.ConnectError, False),
        (Reset(), httpx.ReadError, False),
        (LoseReply(), httpx.RemoteProtocolError, True),
        (Cut(after=5), httpx.RemoteProtocolError, True),
    ],
)
def test_a_fault_breaks_a_request_until_it_ends(proxy, client, etcd, key, fault, error, lands):
    with proxy.inject(fault), pytest.raises(error):
        put(client, key)
    assert etcd.get(key) == ("1" if lands else None)
    assert put(client, key).is_success


def test_a_cut_reply_holds_so_many_bytes_of_its_body(proxy, client):
    received = []
    with (
        proxy.inject(Cut(after=5)),
        client.stream("POST", "/v3/kv/range", json={"key": "AA=="}) as response,
        pytest.raises(httpx.RemoteProtocolError),
    ):
        received.extend(response.iter_raw())
    assert b"".join(received) == b'{"hea'


def test_a_hung_request_times_out_and_never_lands(proxy, client, etcd, key):
    with proxy.inject(Hang()), pytest.raises(httpx.ReadTimeout):
        put(client, key, timeout=httpx.Timeout(30, read=0.1))
    assert etcd.get(key) is None


@pytest.mark.parametrize("landed", [False, True])
def test_a_hung_client_waits_until_the_fault_ends(proxy, client, etcd, key, landed):
    with ThreadPoolExecutor() as threads:
        with proxy.inject(Hang(landed)) as rule:
            request = threads.submit(put, client, key)
            assert rule.struck.wait(30)
            assert etcd.get(key) == ("1" if landed else None)
            assert not request.done()
        assert isinstance(request.exception(), httpx.ReadError)


def test_a_held_request_lands_when_it_is_delivered(proxy, client, etcd, key):
    put(client, key, "first")
    with proxy.inject(Hold()) as rule, pytest.raises(httpx.ReadError):
        put(client, key, "late")
    put(client, key, "retry")
    assert etcd.get(key) == "retry"
    rule.deliver()
    assert etcd.get(key) == "late"


@pytest.mark.parametrize("reply", HTTP_FAULTS.values(), ids=HTTP_FAULTS)
def test_a_canned_reply_comes_before_or_after_the_backend(proxy, client, etcd, key, reply):
    for fault, stored in ((reply, None), (LoseReply(instead=reply), "1")):
        with proxy.inject(fault):
            response = put(client, key)
        assert (response.status_code, response.text) == (reply.status, reply.body)
        assert etcd.get(key) == stored


def test_a_fault_picks_the_nth_request_that_matches(proxy, client, key):
    with proxy.inject(HTTP_FAULTS["500"], when=lambda r: r.path.endswith("put"), nth=2) as rule:
        assert client.get("/version").is_success
        assert [put(client, key).status_code for _ in range(3)] == [200, 500, 200]
    assert rule.hits == 1


def test_a_refusal_cannot_pick_requests(proxy):
    with pytest.raises(ValueError, match="use Reset"):
        proxy.inject(Refuse(), nth=2)


def test_a_watch_streams_through_until_it_is_severed(proxy, client, etcd, key):
    with client.stream(
        "POST", "/v3/watch", json={"create_request": {"key": encoded(key)}}
    ) as watch:
        lines = watch.iter_lines()
        assert json.loads(next(lines))["result"]["created"]
        etcd.put(key, "news")
        assert encoded("news") in next(lines)
        proxy.sever()
        with pytest.raises(httpx.ReadError):
            next(lines)


def test_tls_is_passed_through_or_ended_at_the_proxy(key):
    with Etcd(tls=True) as etcd:
        trust = etcd.certificates.client_context()
        with (
            Proxy("127.0.0.1", etcd.port) as plain,
            httpx.Client(base_url=f"https://127.0.0.1:{plain.port}", verify=trust) as client,
        ):
            assert put(client, key, "passed", timeout=30).is_success
        with (
            HttpProxy(etcd.url, tls=etcd.certificates.server_context(), backend_tls=trust) as proxy,
            httpx.Client(base_url=proxy.url, verify=trust, timeout=30) as client,
        ):
            with proxy.inject(HTTP_FAULTS["403"]):
                assert put(client, key, "refused").status_code == 403
            assert etcd.get(key) == "passed"
            with proxy.inject(LoseReply()), pytest.raises(httpx.TransportError):
                put(client, key, "landed")
            with proxy.inject(Reset()), pytest.raises(httpx.TransportError):
                put(client, key, "reset")
            assert etcd.get(key) == "landed"


def test_a_commit_lands_on_postgres_though_its_reply_is_lost(postgres, postgres_url):
    postgres.execute("CREATE TABLE notes (text text)", postgres_url)
    with (
        Proxy("127.0.0.1", postgres.port) as proxy,
        proxy.inject(LoseReply(), when=lambda request: b"COMMIT" in request.body),
        pytest.raises(psycopg.OperationalError),
        psycopg.connect(postgres_url, port=proxy.port) as connection,
    ):
        connection.execute("INSERT INTO notes VALUES ('kept')")
    assert postgres.execute("SELECT text FROM notes", postgres_url) == [("kept",)]


def test_a_closed_proxy_leaves_no_connection_or_listener(etcd):
    with HttpProxy(etcd.url) as proxy:
        connection = socket.create_connection((proxy.host, proxy.port), timeout=30)
        connection.sendall(b"GET /version HTTP/1.1\r\nHost: etcd\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"
    with connection, pytest.raises(ConnectionResetError):
        while connection.recv(4096):
            pass
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((proxy.host, proxy.port))
