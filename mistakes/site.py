"""One installation, seen from outside: its files or repository, its daemon and its `plan`."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chaos.repository import Repository
from mistakes.files import Files, Save
from mistakes.lab import Lab
from mistakes.objects import Entry
from mistakes.part import Ground
from mistakes.places.cluster import BACKEND, Cluster
from mistakes.places.dns import DnsPlace, dns_backend
from testbed.command import Workspace, document
from testbed.git import GitServer
from testbed.kubernetes import path_with_clients
from testbed.waiting import eventually

SITES = ("files", "git")
_TOKEN = "token-of-the-operator"
_AUTHORIZED = {"Authorization": f"Bearer {_TOKEN}"}
_INVALID = 2
_STAMP = "DnsRecord/stamp"


class Pace(NamedTuple):
    """The only settings that are ever changed. They decide when things happen, and not what."""

    grace: float
    interval: float
    poll: float
    """How long the run itself waits between two looks at the daemon."""
    flags: tuple[str, ...] = ()


DEFAULT_PACE = Pace(60, 30, 2)
QUICK_PACE = Pace(2, 3, 0.2, ("--prune-grace=2s", "--interval=3s"))


class Site:
    def __init__(self, name: str, lab: Lab, directory: Path, program: str, pace: Pace) -> None:
        self.name, self.pace = name, pace
        environment = {"PATH": path_with_clients()}
        settings = (f"sqlite:///{directory}/state.db", name, environment, [program])
        self._live = Workspace(directory, *settings)
        self._preview = Workspace(directory / "preview", *settings)
        self._saved, self._previewed, self._saves = Files(), Files(), 0
        repository, source = None, []
        if name == "git":
            server = lab.stack.enter_context(GitServer(directory / "git"))
            repository = Repository(server, directory)
            source = ["--git", server.url, "--git-ref=main", f"--git-cache={directory}/cache"]
        self.ground = Ground(lab, name, directory, Cluster(lab.api, name), repository)
        self.daemon = self._live.daemon(*pace.flags, f"--operator-token={_TOKEN}", *source)
        lab.stack.callback(self.daemon.close)
        self._stamp = DnsPlace(lab, "stamp", "etcd", f"stamp.{name}.test")

    def first_files(self) -> Files:
        ground = self.ground
        files = Files({".reconcilerignore": "attic/\ncharts/\nobjects/\n"})
        spec = {"provider": "kubernetes", "kubeconfig": str(ground.lab.api.kubeconfig)}
        spec["namespace"] = ground.cluster.namespace
        stamp = dns_backend(ground.lab, self._stamp.backend, "etcd", self._stamp.zone)
        files.put("backends.yaml", document("Backend", BACKEND, spec), stamp)
        return files

    def start(self) -> None:
        """Start the daemon, unless it runs."""
        self.daemon.start()
        eventually(lambda: self.daemon.get("/api/v1/resources").is_success, timeout=120)

    def plan(self, files: Files) -> list[Entry] | None:
        """Preview files that the daemon has not seen. Return None if they are invalid."""
        files = Files(files | self._stamped())
        files.write(self._preview.manifests, self._previewed)
        self._previewed = files
        result = self._preview.plan()
        return None if result.code == _INVALID else _without_stamp(result.json)["resources"]

    def save(self, files: Files, later: Sequence[Save] = ()) -> None:
        """Save `files` at one instant, as the daemon sees it, and then each of `later`."""
        self.daemon.freeze()
        try:
            self._write(files if later else Files(files | self._stamped(advance=True)))
        finally:
            self.daemon.thaw()
        began = time.monotonic()
        for after in sorted({save.after for save in later}):
            self._publish()
            time.sleep(max(0, began + after - time.monotonic()))
            self._write(Files(self._saved | {s.path: s.text for s in later if s.after == after}))
        if later:
            self._write(Files(self._saved | self._stamped(advance=True)))
        self._publish()

    def has_compared(self) -> bool:
        """Whether the daemon has compared every backend with the last save.

        The stamp's record tells that it enforces the save. Asked about the stamp alone, it calls
        that revision live once the comparison is done, whatever it found elsewhere.
        """
        if [live.content for live in self._stamp.read().values()] != [(f"{self._saves}",)]:
            return False
        revision = self.report()["manifests"]["revision"]
        reply = self.daemon.get(f"/api/v1/revisions/{revision}?selector={_STAMP}")
        return reply.is_success and reply.json()["state"] == "live"

    def report(self) -> Any:
        return _without_stamp(self.daemon.report().json)

    def approve(self, held: Sequence[Entry]) -> list[Entry]:
        """Return those that could be approved. All holds of their addresses must be given."""
        body = {"selectors": sorted({entry["address"] for entry in held})}
        reply = self.daemon.post("/api/v1/approve", json=body, headers=_AUTHORIZED)
        if reply.status_code in (404, 409):  # none of them takes an approval, or is held still
            return []
        approved = reply.raise_for_status().json()["approved"]
        return [entry for entry in held if entry["address"] in approved]

    def _stamped(self, *, advance: bool = False) -> Files:
        self._saves += advance
        spec = {"name": f"save.{self._stamp.zone}", "type": "TXT", "values": [f"{self._saves}"]}
        files = Files()
        files.put("stamp.yaml", document("DnsRecord", "stamp", spec, backend=self._stamp.backend))
        return files

    def _write(self, files: Files) -> None:
        files = Files(self._stamped() | files)
        files.write(self._live.manifests, self._saved)
        self._saved = files

    def _publish(self) -> None:
        if repository := self.ground.repository:
            repository.commit()
            if self.daemon.running:
                self.daemon.post("/api/v1/sync").raise_for_status()


def _without_stamp(report: Any) -> Any:
    return report | {"resources": [e for e in report["resources"] if e["backend"] != "stamp"]}
