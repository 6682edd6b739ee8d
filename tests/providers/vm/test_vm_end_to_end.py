"""Through the real command and daemon. The backend's own state is what is checked."""

import shutil
from pathlib import Path

import pytest

from reconciler.conformance import HTTP_FAULTS, HttpProxy, Refuse
from testbed.command import document, eventually
from testbed.vcsim import Vcsim, finished
from tests.providers.vm.harnesses import LibvirtHarness

EXAMPLE = Path(__file__).parents[3] / "examples" / "vm-with-dns"
WEB = "VirtualMachine/web"


def vcenter(vcsim, **more):
    return document("Backend", "vcenter", {"provider": "vsphere", **vcsim.backend(**more)})


def kvm(uri):
    return document("Backend", "kvm", {"provider": "libvirt", "uri": uri})


def machine(name="web", **spec):
    return document("VirtualMachine", name, {"name": name, "memory": "32Mi", **spec})


def test_a_deleted_vm_comes_back_and_its_record_follows_it(workspace, vcsim, etcd, coredns):
    shutil.copytree(EXAMPLE, workspace.manifests, dirs_exist_ok=True)
    manifest = workspace.manifests / "web.yaml"
    manifest.write_text(manifest.read_text().replace("web.skydns", "vm-example.skydns"))
    _, dns = (workspace.manifests / "backends.yaml").read_text().split("---\n")
    workspace.write(vcenter(vcsim, password={"fromEnv": "PASSWORD"}), dns, file="backends.yaml")
    workspace.env = {"PASSWORD": vcsim.password, "ETCD_URL": etcd.url}
    template = vcsim.clone(vcsim.vm("DC0_H0_VM0"), "debian-12")
    template.MarkAsTemplate()

    def boot_with(address):
        daemon.wait_for("Synced", WEB)
        eventually(lambda: [vm.runtime.powerState for vm in vcsim.vms("web")] == ["poweredOn"])
        assert address not in coredns.resolve("vm-example.skydns.local")
        vcsim.pretend(vcsim.vm("web"), "guest.ipAddress", address)
        eventually(lambda: coredns.resolve("vm-example.skydns.local") == [address])

    # With the timer out of the way, it is the change feed that is under test.
    with workspace.daemon("--interval", "1h") as daemon:
        boot_with("10.0.0.7")
        first = vcsim.vm("web")
        vcsim.destroy(first)
        eventually(lambda: vcsim.vms("web"), "the VM to come back")
        assert coredns.resolve("vm-example.skydns.local") == ["10.0.0.7"]
        boot_with("10.0.0.8")
        assert vcsim.vm("web") != first
        told = daemon.log() + daemon.wait_for("Synced").text
    stored = b"".join(file.read_bytes() for file in workspace.directory.glob(".reconciler/*"))
    for secret in ("Hello from", vcsim.password):
        assert secret not in told and secret.encode() not in stored


def test_a_deleted_domain_comes_back_and_its_record_has_its_lease(
    workspace, libvirtd, etcd, coredns
):
    host = LibvirtHarness(libvirtd, uri=libvirtd.simulated_uri)
    dns = {"provider": "coredns", "endpoints": [etcd.url], "zones": ["skydns.local"]}
    address = {"fromOutput": {"resource": WEB, "field": "ip"}}
    record = {"name": "vm-domain.skydns.local", "type": "A", "values": [address]}
    workspace.write(
        kvm(libvirtd.simulated_uri),
        machine(),
        document("Backend", "dns", dns),
        document("DnsRecord", "web", record),
    )

    def published():
        (domain,) = host.domains("web") or [None]
        assert domain and domain.isActive()
        (card,) = domain.interfaceAddresses(0).values()
        assert coredns.resolve(record["name"]) == [card["addrs"][0]["addr"]]
        assert daemon.report()[WEB]["outputs"].get("mac") == card["hwaddr"]
        return card["hwaddr"], domain.ID()

    with workspace.daemon("--interval", "1h") as daemon:
        daemon.wait_for("Synced")
        mac, run = eventually(published)
        daemon.freeze()
        host.delete("web")
        daemon.thaw()
        new_mac, new_run = eventually(published)
        assert new_mac == mac and new_run != run


def test_a_power_cycle_a_replace_and_a_delete_each_wait_for_approval(workspace, libvirtd):
    images = [libvirtd.add_image(name) for name in ("a.img", "b.img")]
    host = LibvirtHarness(libvirtd)

    def run_number():
        return [domain.ID() for domain in host.domains("web")]

    workspace.write(kvm(libvirtd.uri), machine(template="a.img"))
    with workspace.daemon("--prune-grace", "1ms") as daemon:
        daemon.wait_for("Synced")
        for machines, action, cpus in (
            ([machine(template="a.img", cpus=2)], "update", [2]),
            ([machine(template="b.img", power="stopped")], "replace", [1]),
            ([], "delete", []),
        ):
            before = run_number()
            workspace.write(kvm(libvirtd.uri), *machines)
            assert daemon.wait_for("Held")[WEB]["action"] == action
            assert run_number() == before
            workspace.run("approve", WEB, "--yes", expect=0)
            eventually(lambda: set(daemon.report().statuses.values()) <= {"Synced"}, timeout=60)
            assert host.read("web") == cpus
            assert run_number() != before
    assert libvirtd.volumes() == images


def test_one_approval_sees_a_deaf_guest_through_its_power_cycle(workspace, vcsim, fake):
    backend = vcenter(vcsim, url=fake.url, shutdownTimeout="100ms")
    workspace.write(backend, machine(cpus=1))
    with workspace.daemon() as daemon:
        daemon.wait_for("Synced")
        vm = vcsim.vm("web")
        vcsim.pretend(vm, "guest.toolsRunningStatus", "guestToolsRunning")
        fake.deaf_guests = True
        workspace.write(backend, machine(cpus=2))
        assert "power cycle" in daemon.wait_for("Held")[WEB]["message"]
        workspace.run("approve", WEB, "--yes", expect=0)
        daemon.wait_for("Synced")
    assert (vm.config.hardware.numCPU, vm.runtime.powerState) == (2, "poweredOn")


def test_a_vm_renamed_with_no_alias_is_held_and_a_failed_destroy_keeps_its_row(
    workspace, vcsim, fake
):
    backend = vcenter(vcsim, url=fake.url)
    workspace.write(backend, machine())
    workspace.apply(expect=0)
    workspace.write(backend, machine("www"))
    assert workspace.apply("--yes", expect=1).statuses == {
        WEB: "Held",
        "VirtualMachine/www": "Synced",
    }
    assert vcsim.vm("web").runtime.powerState == "poweredOn"

    fake.failing["Destroy_Task"] = "the file is locked"
    workspace.run("approve", WEB, "--yes", expect=0)
    assert "the file is locked" in workspace.apply("--yes", expect=1)[WEB]["message"]
    assert vcsim.vms("web")
    fake.failing.clear()
    workspace.apply("--yes", expect=0)
    assert (len(vcsim.vms("web")), len(vcsim.vms("www"))) == (0, 1)


def test_each_vm_meets_its_own_trouble_and_the_rest_go_on(workspace, vcsim):
    theirs = vcsim.create("theirs", memoryMB=64)
    before = theirs.config.modified
    ours = [machine(), machine("orphan")]
    workspace.write(vcenter(vcsim), *ours)
    workspace.apply(expect=0)
    web = vcsim.vm("web")
    finished(web.PowerOffVM_Task())
    vcsim.reconfigure(web, name="oops")
    vcsim.pretend(vcsim.vm("orphan"), "runtime.connectionState", "orphaned")

    missing = {"template": "no-template", "networks": ["no-network"], "datastore": "no-datastore"}
    broken = [machine(field, **{field: value}) for field, value in missing.items()]
    workspace.write(vcenter(vcsim), *ours, machine("theirs"), *broken)
    result = workspace.apply("--yes", expect=4)

    assert result.statuses == {
        WEB: "Synced",
        "VirtualMachine/orphan": "Unknown",
        "VirtualMachine/theirs": "Conflict",
        **{f"VirtualMachine/{field}": "Failed" for field in missing},
    }
    assert result["VirtualMachine/orphan"]["health"] == "Degraded"
    for field in missing:
        assert f"no-{field.rstrip('s')}" in result[f"VirtualMachine/{field}"]["message"]
        assert vcsim.vms(field) == []
    assert (vcsim.vms("web"), web.runtime.powerState) == ([web], "poweredOn")
    assert (len(vcsim.vms("orphan")), vcsim.vm("theirs").config.modified) == (1, before)


def test_a_crash_during_a_clone_and_a_failed_start_still_give_one_vm(workspace, vcsim, fake):
    workspace.write(vcenter(vcsim, url=fake.url), machine(template="DC0_H0_VM0"))
    fake.slow_clones = True
    with workspace.popen("apply", "-f", "manifests") as process:
        assert fake.clone_began.wait(60)
        process.kill()
    with workspace.daemon("--interval", "1s") as daemon:
        eventually(lambda: daemon.metric("pass_duration_seconds_count"), "a pass", timeout=60)
        fake.failing["PowerOnVM_Task"] = "not enough memory"
        fake.finish_clones()
        assert "not enough memory" in daemon.wait_for("Failed")[WEB]["message"]
        fake.failing.clear()
        assert daemon.wait_for("Synced")[WEB]["id"] == vcsim.vm("web").config.instanceUuid
    assert vcsim.vm("web").runtime.powerState == "poweredOn"


def test_nothing_is_made_while_vcenter_is_unseen_or_is_another_one(workspace, vcsim):
    password = workspace.directory / "password"
    password.write_text("rotated away\n")
    with HttpProxy(vcsim.url) as proxy:
        backend = vcenter(vcsim, url=proxy.url, password={"fromFile": str(password)})
        workspace.write(backend, machine())
        with workspace.daemon("--interval", "300ms") as daemon:
            assert daemon.wait_for("Unknown")[WEB]["reason"] == "Unauthorized"
            password.write_text(f"{vcsim.password}\n")
            daemon.wait_for("Synced")
            vm = vcsim.vm("web")
            for fault in (Refuse(), HTTP_FAULTS["HTML"]):
                with proxy.inject(fault):
                    daemon.wait_for("Unknown")
                daemon.wait_for("Synced")
            # A second vcsim claims the first one's identity, as a restored vCenter would.
            for esxi in (False, True):
                with Vcsim(esxi=esxi) as other:
                    workspace.write(vcenter(other), machine())
                    assert daemon.wait_for("Held")[WEB]["reason"] == "BackendChanged"
                    assert other.vms("web") == []
                    workspace.write(backend, machine())
                    daemon.wait_for("Synced")
    assert vcsim.vms("web") == [vm]


@pytest.mark.parametrize("provider", ["vsphere", "libvirt"])
def test_what_discover_prints_is_adopted_and_kept_by_destroy(request, workspace, provider):
    if provider == "vsphere":
        vcsim = request.getfixturevalue("vcsim")
        backend, address = vcenter(vcsim), "VirtualMachine/DC0_H0_VM0"

        def boot():
            return vcsim.vm("DC0_H0_VM0").summary.runtime.bootTime
    else:
        libvirtd = request.getfixturevalue("libvirtd")
        backend, address = kvm(libvirtd.simulated_uri), "VirtualMachine/test"

        def boot():
            return libvirtd.connection(libvirtd.simulated_uri).lookupByName("test").ID()

    before = boot()
    workspace.write(backend)
    found = workspace.run("discover", "-f", "manifests", backend["name"], expect=0)
    workspace.write(found.stdout, file="found.yaml")
    actions = workspace.apply(expect=0).actions
    assert address in actions and set(actions.values()) == {"adopt"}
    workspace.run("destroy", "-f", "manifests", "--yes", expect=0)
    assert boot() == before


def test_a_power_cycle_that_the_host_refuses_leaves_the_vm_running_as_it_was(
    workspace, vcsim, fake
):
    def apply(cpus, expect):
        unprotected = {**machine(cpus=cpus), "lifecycle": {"protect": False}}
        workspace.write(vcenter(vcsim, url=fake.url), unprotected)
        entry = workspace.apply("--yes", expect=expect)[WEB]
        vm = vcsim.vm("web")
        assert vm.runtime.powerState == "poweredOn"
        return entry, vm.config.hardware.numCPU, vm.summary.runtime.bootTime

    fake.host_cpus = 4
    apply(2, expect=0)
    entry, cpus, booted = apply(8, expect=1)
    assert (entry["status"], entry["reason"], cpus) == ("Failed", "RolledBack", 2)
    assert "too few CPUs" in entry["message"]
    assert apply(8, expect=1)[1:] == (2, booted)
    assert apply(4, expect=0)[1] == 4


def test_a_migrated_vm_is_not_made_again_and_its_manifest_can_follow_it(workspace, vcsim):
    def write(backend):
        west = {**vcenter(other), "name": "west"}
        workspace.write(vcenter(vcsim), west, {**machine(), "backend": backend})

    workspace.owner = "test"
    with Vcsim(esxi=True) as other:
        write("vcenter")
        workspace.apply(expect=0)
        moved = other.receive(vcsim.vm("web"))
        vcsim.destroy(vcsim.vm("web"))
        entry = workspace.apply(expect=4)[WEB]
        assert (entry["reason"], "backend: west" in entry["message"]) == ("Migrated", True)
        shutil.rmtree(workspace.directory / ".reconciler")
        lost = workspace.apply(expect=1)[WEB]
        assert (lost["reason"], "backend: west" in lost["message"]) == ("StateLost", True)
        write("west")
        assert workspace.apply("--yes", expect=0)[WEB]["id"] == entry["id"]
        assert (vcsim.vms("web"), other.vms("web")) == ([], [moved])


def test_vms_that_all_vanish_come_back_at_a_pace_and_are_counted(workspace, libvirtd):
    host, names = LibvirtHarness(libvirtd, uri=libvirtd.simulated_uri), "abcd"
    backend = kvm(libvirtd.simulated_uri)
    backend["spec"]["recreationsPerMinute"] = 1
    workspace.write(backend, *map(machine, names))
    workspace.apply("--wait", expect=0)
    for name in names:
        host.delete(name)

    def paced():
        entries = daemon.report().json["resources"]
        waiting = [each for each in entries if "waits for its turn" in each["message"]]
        assert {each["status"] for each in waiting} == {"Pending"}
        return 1 <= sum(len(host.domains(name)) for name in names) == 4 - len(waiting)

    with workspace.daemon() as daemon:
        eventually(paced, timeout=120)
        assert daemon.metric("resources_missing", kind="VirtualMachine") in (1, 2, 3)
