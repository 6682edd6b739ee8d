"""examples/vm-with-dns under the daemon, with a real guest. `make guest` runs it.

It is one story: each test goes on with the guest that the one before it left. A second guest,
with no `cloudInit`, boots beside the first.
"""

import json
import shutil
from base64 import b64decode
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import libvirt
import libvirt_qemu
import pytest
import yaml

from testbed.command import Workspace, document, eventually
from testbed.guest.host import SUBNET, GuestHost
from testbed.guest.image import image

EXAMPLE = Path(__file__).parents[2] / "examples" / "vm-with-dns"
WEB, BARE = "VirtualMachine/web", "VirtualMachine/bare"
GREETING = "Hello from cloud-init"
GIB = 2**30


def patiently(condition, what):
    """An emulated guest on a busy machine takes minutes to boot."""
    return eventually(condition, what, timeout=1200, every=3)


class Site:
    """The example, the daemon that enforces it, and the guest as others see it."""

    def __init__(self, host, workspace, daemon, coredns):
        self.host, self.workspace, self.daemon, self.coredns = host, workspace, daemon, coredns
        self.client = httpx.Client(timeout=60, trust_env=False, headers={"Connection": "close"})

    def domain(self, name="web"):
        found = [each for each in self.host.connection.listAllDomains() if each.name() == name]
        assert found, f"there is no domain {name}"
        return found[0]

    def entry(self, address=WEB):
        return self.daemon.report()[address]

    def edit(self, **fields):
        vm, record = yaml.safe_load_all((self.workspace.manifests / "web.yaml").read_text())
        vm["spec"] |= fields
        self.workspace.write(vm, record, file="web.yaml")

    def page(self, path=""):
        """From the address that DNS gives now."""
        addresses = self.coredns.resolve("web.skydns.local")
        assert len(addresses) == 1, f"DNS gives {addresses}"
        try:
            return self.client.get(f"http://{addresses[0]}/{path}")
        except httpx.TransportError as error:
            raise AssertionError(f"{addresses[0]} does not answer: {error}") from None

    def serving(self):
        """Wait until the guest answers under its name. Gives its outputs."""

        def answers():
            if (entry := self.entry())["health"] == "Degraded":
                pytest.fail(f"the guest will not come up: {entry}")
            return self.page().text == GREETING

        patiently(answers, "the guest to answer where DNS points")
        patiently(lambda: self.entry()["health"] == "Healthy", "the VM to be Healthy")
        outputs = self.daemon.wait_for("Synced", timeout=300)[WEB]["outputs"]
        assert self.coredns.resolve("web.skydns.local") == [outputs["ip"]]
        return outputs

    def shell(self, script, name="web"):
        """What the script prints in the guest, run by its agent."""

        def ask(command, **arguments):
            def answer():
                request = json.dumps({"execute": command, "arguments": arguments})
                with suppress(libvirt.libvirtError):  # the agent is not up yet
                    return json.loads(
                        libvirt_qemu.qemuAgentCommand(self.domain(name), request, 120, 0)
                    )

            return patiently(answer, "the guest agent")["return"]

        task = ask("guest-exec", path="/bin/sh", arg=["-ec", script], **{"capture-output": True})
        end = patiently(lambda: (s := ask("guest-exec-status", **task))["exited"] and s, script)
        assert end["exitcode"] == 0, b64decode(end.get("err-data", ""))
        return b64decode(end.get("out-data", "")).decode().strip()

    def approve_power_cycle(self):
        run = self.domain().ID()
        assert "power cycle" in self.daemon.wait_for("Held", WEB, timeout=300)[WEB]["message"]
        assert self.domain().ID() == run
        self.workspace.run("approve", WEB, "--yes", expect=0)
        patiently(lambda: self.domain().ID() > run, "the VM to start again")

    @contextmanager
    def behind_its_back(self):
        """Or the daemon would undo each step before the next."""
        self.daemon.freeze()
        yield self.domain()
        self.daemon.thaw()


@pytest.fixture(scope="module")
def site(tmp_path_factory, etcd, coredns):
    workspace = Workspace(tmp_path_factory.mktemp("guest"))
    shutil.copytree(EXAMPLE, workspace.manifests, dirs_exist_ok=True)
    hypervisor, dns = yaml.safe_load_all((EXAMPLE / "backends.yaml").read_text())
    hypervisor["spec"]["shutdownTimeout"] = "1h"  # so the guest must shut down by itself
    workspace.write(hypervisor, dns, file="backends.yaml")
    bare = document("VirtualMachine", "bare", {"name": "bare", "template": "debian-12"})
    workspace.write(bare, file="bare.yaml")
    with GuestHost() as host:
        (host.pool / "debian-12").symlink_to(image())
        workspace.env = {"LIBVIRT_URI": host.uri, "ETCD_URL": etcd.url}
        with workspace.daemon("--interval", "10s") as daemon:
            yield Site(host, workspace, daemon, coredns)


@pytest.fixture(autouse=True)
def log_on_failure(site):
    yield
    print(site.daemon.log()[-6000:], site.daemon.report().text, site.host.log()[-2000:], sep="\n")
    for log in Path("/var/log/libvirt/qemu").glob("*.log"):
        print(log.read_text()[-2000:])


def test_the_user_data_takes_effect_and_the_guest_answers_where_dns_points(site):
    assert site.daemon.wait_for("Synced", WEB, timeout=300)[WEB]["health"] == "Progressing"
    assert site.serving()["ip"].startswith(SUBNET)
    assert site.shell("hostname") == "web"


def test_a_cloud_image_without_cloud_init_data_gets_a_name_a_user_and_an_address(site):
    patiently(lambda: site.entry(BARE)["health"] == "Healthy", "the VM to be Healthy")
    script = "hostname; id -un debian; ip -4 -brief address"
    name, user, addresses = site.shell(script, "bare").split("\n", 2)
    assert (name, user) == ("bare", "debian")
    assert f" {site.entry(BARE)['outputs']['ip']}/" in addresses


def test_an_undefined_domain_returns_with_its_data_and_its_address(site):
    before = site.serving()
    site.shell("echo precious > /srv/www/data; sync")
    with site.behind_its_back() as domain:
        domain.destroy()
        domain.undefine()
    # The lease of its last run must not pass for a guest that is up.
    patiently(lambda: site.entry()["health"] == "Progressing", "the VM to be Progressing")
    assert site.serving() == before
    assert site.page("data").text == "precious\n"


def test_without_its_disks_a_fresh_guest_comes_up_and_dns_follows(site):
    before, address = site.serving(), f"{SUBNET}.200"
    with site.behind_its_back() as domain:
        domain.destroy()
        domain.undefine()
        for volume in site.host.pool.glob(f"reconciler-{before['id']}-*"):
            volume.unlink()
        site.host.reserve(before["mac"], address)  # or DNS would have nothing to follow
    assert site.serving() == {**before, "ip": address}
    assert site.page("data").status_code == 404


def test_the_guest_sees_a_larger_disk_without_a_stop(site):
    run = site.domain().ID()
    site.edit(disks=[{"size": "6Gi"}])
    patiently(lambda: site.shell("blockdev --getsize64 /dev/vda") == str(6 * GIB), "the disk")
    assert site.domain().ID() == run


def test_an_approved_power_cycle_brings_new_hardware_and_network_settings(site):
    """On a network where libvirt has no leases, so that only the agent knows the address."""
    mac, address = "52:54:00:12:34:56", f"{SUBNET}.222"
    card = {"match": {"macaddress": mac}, "set-name": "lan", "addresses": [f"{address}/24"]}
    config = yaml.safe_dump({"version": 2, "ethernets": {"lan": card}})
    site.shell("echo unflushed > /srv/www/data")
    site.edit(
        cpus=2,
        memory="768Mi",
        networks=[{"name": "bridged", "mac": mac}],
        cloudInit={"userData": {"fromFile": "user-data.txt"}, "networkConfig": config},
    )
    site.approve_power_cycle()
    outputs = site.serving()
    assert (outputs["mac"], outputs["ip"]) == (mac, address)
    assert site.page("data").text == "unflushed\n"
    assert site.shell("nproc") == "2"
    assert int(site.shell("awk '/MemTotal/ {print $2}' /proc/meminfo")) > 600 * 1024
    assert int(site.shell("df --block-size=1 --output=size / | tail -1")) > 5 * GIB


def test_approved_user_data_runs_in_a_guest_that_has_been_set_up(site):
    with (site.workspace.manifests / "user-data.txt").open("a") as file:
        file.write("  - echo again >> /srv/www/data\n")
    site.approve_power_cycle()
    patiently(lambda: site.page("data").text == "unflushed\nagain\n", "the new command to run")
    site.serving()
