"""Real etcd, alone or as a cluster, and plain access to its keys that bypasses the product."""

import shutil
import signal
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import httpx

from testbed.certificates import Certificates
from testbed.server import HOST, Server, free_port
from testbed.tools import conda


class Etcd(Server):
    """With `password`, only the user `root` is let in. With `tls`, a client needs a certificate."""

    # On SIGTERM it lingers for as long as a watch is open; its log makes a kill as safe.
    stop_signal = signal.SIGKILL

    def __init__(
        self, *, password: str | None = None, tls: bool = False, flags: Sequence[str] = ()
    ) -> None:
        self.program = conda("etcd", "etcd>=3.4") / "etcd"
        super().__init__()
        self.password = password
        self.flags = flags
        self.certificates = Certificates.issue(self.directory) if tls else None
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.port}"
        self.peer_url = f"http://{HOST}:{free_port()}"
        self.members: Sequence[Etcd] = [self]
        self._client = httpx.Client(
            base_url=self.url,
            verify=self.certificates.client_context() if self.certificates else False,
            limits=httpx.Limits(max_keepalive_connections=0),
            trust_env=False,
            timeout=30,
        )

    def command(self) -> list[object]:
        cluster = ",".join(f"{member.port}={member.peer_url}" for member in self.members)
        command: list[object] = [
            self.program,
            f"--name={self.port}",
            "--data-dir=data",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self.peer_url}",
            f"--initial-advertise-peer-urls={self.peer_url}",
            f"--initial-cluster={cluster}",
            "--bcrypt-cost=4",
        ]
        if len(self.members) == 1:
            command += ["--heartbeat-interval=10", "--election-timeout=100"]
        if files := self.certificates:
            command += [
                "--client-cert-auth",
                f"--trusted-ca-file={files.ca}",
                f"--cert-file={files.server_cert}",
                f"--key-file={files.server_key}",
            ]
        return [*command, *self.flags]

    def ready(self) -> bool:
        with suppress(httpx.HTTPError):
            reply = self._client.post("/v3/kv/range", json={"key": "AA=="}, timeout=2)
            return reply.status_code == 200 or "user name is empty" in reply.text
        return False

    def start(self, *, wait: bool = True) -> None:
        empty = not (self.directory / "data").exists()
        super().start(wait=wait)
        if empty and self.password:
            self._post("auth/user/add", {"name": "root", "password": self.password})
            self._post("auth/role/add", {"name": "root"})
            self._post("auth/user/grant", {"user": "root", "role": "root"})
            self._post("auth/enable", {})

    def wipe(self) -> None:
        """Lose the disk, and come back empty at the same address."""
        self.kill()
        shutil.rmtree(self.directory / "data")
        self.start()

    def call(self, path: str, body: Mapping[str, object]) -> dict[str, Any]:
        """Any call of the gateway, such as `kv/compaction`, as root."""
        headers = {}
        if self.password:
            login = self._post("auth/authenticate", {"name": "root", "password": self.password})
            headers["Authorization"] = login["token"]
        return self._post(path, body, headers)

    def put(self, key: str, value: str) -> None:
        self.call("kv/put", {"key": _encoded(key), "value": _encoded(value)})

    def get(self, key: str) -> str | None:
        return self._read({"key": _encoded(key)}).get(key)

    def items(self, prefix: str = "/") -> dict[str, str]:
        return self._read(_under(prefix))

    def delete(self, key: str, *, prefix: bool = False) -> int:
        """Gives the number of keys that went."""
        reply = self.call("kv/deleterange", _under(key) if prefix else {"key": _encoded(key)})
        return int(reply.get("deleted", 0))

    def revision(self) -> int:
        """Rises with every write."""
        return int(self.call("kv/range", {"key": "AA=="})["header"]["revision"])

    def _read(self, keys: Mapping[str, object]) -> dict[str, str]:
        found: dict[str, str] = {}
        while True:
            page = self.call("kv/range", {**keys, "limit": 5000})
            for pair in page.get("kvs", ()):
                found[b64decode(pair["key"]).decode()] = b64decode(pair.get("value", "")).decode()
            if not page.get("more"):
                return found
            keys = {**keys, "key": _encoded(next(reversed(found)) + "\0")}

    def _post(
        self, path: str, body: Mapping[str, object], headers: Mapping[str, str] | None = None
    ) -> dict[str, Any]:
        response = self._client.post(f"/v3/{path}", json=body, headers=headers)
        if response.is_error:
            raise RuntimeError(f"etcd refused {path}: {response.text}")
        return dict(response.json())


@contextmanager
def etcd_cluster(size: int = 3) -> Iterator[list[Etcd]]:
    with ExitStack() as stack:
        members = [stack.push(Etcd()) for _ in range(size)]
        for member in members:
            member.members = members
            member.start(wait=False)
        for member in members:
            member.start()
        yield members


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()


def _under(prefix: str) -> dict[str, str]:
    return {"key": _encoded(prefix), "range_end": _encoded(prefix[:-1] + chr(ord(prefix[-1]) + 1))}
