"""A libvirt daemon of its own, unprivileged, with QEMU and libvirt's simulated host behind it."""

import importlib
import importlib.util
import os
import pwd
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from testbed.server import HOST, Server
from testbed.tools import ROOT, Unavailable, cache_dir, debian

# Not libvirt-daemon-system, which holds the service.
_PACKAGES = ("libvirt-daemon", "libvirt-daemon-driver-qemu", "qemu-system-x86", "qemu-utils")
_CONSTRAINTS = Path(__file__).parent.parent / "constraints.txt"


@cache
def binding() -> Any:
    """The `libvirt` module, built against the installed library if it is missing."""
    with FileLock(cache_dir() / "libvirt-python.lock"):
        importlib.invalidate_caches()
        if not importlib.util.find_spec("libvirt"):
            debian("libvirt-dev", "pkg-config", "gcc", "libc6-dev")
            pins = ["-c", str(_CONSTRAINTS)] if _CONSTRAINTS.exists() else []
            pip = [sys.executable, "-m", "pip", "install", "-q", *pins, "libvirt-python"]
            result = subprocess.run(pip, capture_output=True, text=True, check=False)
            if result.returncode:
                raise Unavailable(f"cannot build libvirt-python: {result.stderr[-500:]}")
            importlib.invalidate_caches()
    module = importlib.import_module("libvirt")
    module.registerErrorHandler(lambda *error: None, None)
    return module


class Libvirtd(Server):
    """`uri` is QEMU, without KVM or networks. `simulated_uri` has both a network and leases."""

    def __init__(self) -> None:
        debian(*_PACKAGES)
        self._libvirt = binding()
        super().__init__()
        self.host_uuid = str(uuid.uuid4())
        self.uri = self.uri_at(self.port)
        self.simulated_uri = f"test+tcp://{HOST}:{self.port}/default"
        self._user = pwd.getpwnam("nobody") if ROOT else pwd.getpwuid(os.geteuid())
        self._connections: dict[str, Any] = {}

    @staticmethod
    def uri_at(port: int) -> str:
        return f"qemu+tcp://{HOST}:{port}/session"

    def command(self) -> list[object]:
        return ["/usr/sbin/libvirtd", "--listen"]

    def prepare(self) -> None:
        self._connections.clear()
        settings = self.own(self.directory / "libvirt")
        (settings / "qemu.conf").write_text('stdio_handler = "file"\n')
        (settings / "libvirtd.conf").write_text(
            f'listen_tls = 0\nlisten_tcp = 1\nlisten_addr = "{HOST}"\ntcp_port = "{self.port}"\n'
            f'auth_tcp = "none"\nhost_uuid = "{self.host_uuid}"\n'
        )
        self.own(self.directory)

    def own(self, directory: Path) -> Path:
        directory.mkdir(exist_ok=True)
        os.chown(directory, self._user.pw_uid, -1)
        return directory

    def popen_options(self) -> dict[str, Any]:
        homes = {
            "HOME": ".",
            "XDG_CONFIG_HOME": ".",
            "XDG_RUNTIME_DIR": "run",
            "XDG_CACHE_HOME": "cache",
        }
        env = {name: str(self.own(self.directory / path)) for name, path in homes.items()}
        who = {"user": self._user.pw_uid, "group": self._user.pw_gid, "extra_groups": []}
        return {"env": {"PATH": "/usr/sbin:/usr/bin", **env}, **(who if ROOT else {})}

    def start(self, *, wait: bool = True) -> None:
        super().start(wait=wait)
        if wait:
            self.connection().getCapabilities()  # probes QEMU, which takes seconds

    def connection(self, uri: str | None = None) -> Any:
        """Kept open: the simulated host forgets everything when its last client leaves."""
        uri = uri or self.uri
        if uri not in self._connections:
            self._connections[uri] = self._libvirt.open(uri)
        return self._connections[uri]

    def add_pool(self, name: str) -> Any:
        path = self.own(self.directory / f"pool-{name}")
        xml = f"<pool type='dir'><name>{name}</name><target><path>{path}</path></target></pool>"
        pool = self.connection().storagePoolDefineXML(xml)
        pool.setAutostart(1)
        pool.create()
        return pool

    def add_image(self, name: str, content: bytes = b"", size: int = 2**20) -> Path:
        """A raw base volume in the pool `default`, put there behind libvirt's back."""
        path = self.directory / "pool-default" / name
        path.write_bytes(content.ljust(size, b"\0"))
        return path

    def volumes(self, pool: str = "default") -> list[Path]:
        return sorted((self.directory / f"pool-{pool}").iterdir())

    def empty(self) -> None:
        """Remove every domain and volume, and reset the simulated host."""
        for domain in self.connection().listAllDomains():
            if domain.isActive():
                domain.destroy()
        for domain in self.connection().listAllDomains():
            domain.undefine()
        for volume in self.directory.glob("pool-*/*"):
            volume.unlink()
        if simulated := self._connections.pop(self.simulated_uri, None):
            simulated.close()

    def close(self) -> None:
        self.kill()
        # Guests outlive their daemon by design.
        for file in self.directory.glob("run/libvirt/qemu/run/*.pid"):
            with suppress(OSError, ValueError):
                pid = int(file.read_text())
                if str(self.directory) in Path(f"/proc/{pid}/cmdline").read_text():
                    os.kill(pid, signal.SIGKILL)
        super().close()
