"""What 500 VMs in vcsim cost: requests, and time beside one bulk read with plain pyVmomi."""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Result, report, timed
from reconciler.conformance import HttpProxy
from testbed.command import Workspace, document, eventually
from testbed.vcsim import Vcsim

VMS = 500
SECONDS_BETWEEN_PASSES = 5


def quiet_pass(workspace: Workspace, proxy: HttpProxy) -> tuple[float, int]:
    """The seconds and requests of one interval of a daemon that has nothing to do."""
    with workspace.daemon("--interval", f"{SECONDS_BETWEEN_PASSES}s") as daemon:

        def spent() -> float:
            return daemon.metric("pass_duration_seconds_sum") or 0

        def until_idle() -> None:
            """Until a pass has ended, and then a second goes by with no other."""
            last = [spent()]
            eventually(lambda: spent() > last[0], "a pass", timeout=120, every=0.2)
            eventually(lambda: last.append(spent()) or last[-1] == last[-2], "a lull", every=1)

        daemon.wait_for("Synced", timeout=120)
        until_idle()
        until_idle()
        before = spent()
        with proxy.record() as requests:
            until_idle()
        return spent() - before, len(requests)


def main() -> int:
    with Vcsim() as vcsim, HttpProxy(vcsim.url) as proxy, tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch))
        backend = {"provider": "vsphere", **vcsim.backend(url=proxy.url, timeout="60s")}
        spec = {"cpus": 1, "memory": "32Mi", "disks": [{"size": "1Mi"}]}
        workspace.write(
            document("Backend", "vcenter", backend),
            *(document("VirtualMachine", f"vm{n}", {"name": f"vm{n}", **spec}) for n in range(VMS)),
        )
        create = timed(lambda: workspace.run("apply", "-f", "manifests", expect=0, timeout=600))
        with proxy.record() as planning:
            plan = timed(lambda: workspace.plan(expect=0))
        seconds, requests = quiet_pass(workspace, proxy)
        floor = ("pyVmomi", timed(lambda: vcsim.read_all(["config", "runtime", "guest.net"])))
    results = [
        Result("Quiet pass of the daemon", requests, "requests", limit=10),
        Result("Quiet pass of the daemon", seconds, beside=floor),
        Result("plan, with its login", len(planning), "requests"),
        Result("plan", plan, beside=floor),
        Result("apply that creates and starts them", create),
    ]
    return report(f"{VMS} VMs in vcsim", results)


if __name__ == "__main__":
    sys.exit(main())
