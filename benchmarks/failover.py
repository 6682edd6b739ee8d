"""How long a standby takes to repair a record after the leader is stopped, killed or frozen."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import Result, report, timed
from testbed.command import Daemon, Workspace, document, eventually
from testbed.etcd import Etcd
from testbed.postgres import Postgres


def _terminate(daemon: Daemon) -> None:
    assert daemon.process is not None
    daemon.process.terminate()
    eventually(lambda: "stopping" in daemon.log(), every=0.005)


def _take_over(workspace: Workspace, etcd: Etcd, fault: Callable[[Daemon], None]) -> float:
    def fail_and_lose_the_record() -> None:
        fault(leader)
        etcd.delete("/skydns/", prefix=True)
        eventually(lambda: etcd.items("/skydns/"), timeout=60, every=0.02)
        assert standby.metric("leader") == 1

    with workspace.daemon() as leader:
        leader.wait_for("Synced")
        with workspace.daemon() as standby:
            eventually(lambda: "standing by" in standby.log())
            return timed(fail_and_lose_the_record)


def main() -> int:
    faults = (
        ("SIGTERM", _terminate, 2),
        ("SIGKILL", Daemon.kill, 15),
        ("SIGSTOP", Daemon.freeze, 15),
    )
    results = []
    with Etcd() as etcd, Postgres(durable=True) as postgres, tempfile.TemporaryDirectory() as home:
        workspace = Workspace(Path(home), owner="failover")
        backend = {"provider": "coredns", "endpoints": [etcd.url], "zones": ["example.test"]}
        web = {"name": "web.example.test", "type": "A", "values": ["10.0.0.1"]}
        workspace.write(document("Backend", "dns", backend), document("DnsRecord", "web", web))
        for name, fault, limit in faults:
            workspace.database = postgres.new_database()
            seconds = _take_over(workspace, etcd, fault)
            results.append(Result(f"From {name} to the successor's repair", seconds, limit=limit))
    return report("Take-over between two replicas on Postgres", results)


if __name__ == "__main__":
    sys.exit(main())
