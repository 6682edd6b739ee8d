"""VMs that are no longer where they were: migrated away, or gone all at once."""

import pytest

from reconciler.providers import Absent, Done, InProgress, Outdated, Present
from reconciler.providers.vm import pacing
from testbed.command import document, eventually
from testbed.libvirtd import Libvirtd
from testbed.vcsim import Vcsim
from tests.providers.vm.harnesses import LibvirtHarness, VsphereHarness

LIVE, UNDEFINE_SOURCE = 1, 16


@pytest.fixture(scope="module")
def second_libvirtd():
    with Libvirtd() as server:
        yield server


@pytest.fixture
def second(drive, host, second_libvirtd):
    """Another host, which `host` knows as the Backend kvm2."""
    other = drive(LibvirtHarness(second_libvirtd))
    host.restart(peers=lambda: {"kvm2": other.provider})
    yield other
    second_libvirtd.empty()


def migrate(host, second, flags):
    host.harness.domain().migrate(second.harness.connection, flags, None, "tcp://127.0.0.1")


def test_a_domain_that_was_migrated_is_not_made_again(host, second):
    web = host.make(memory="32Mi")
    migrate(host, second, LIVE | UNDEFINE_SOURCE)
    seen = host.observe(web)
    assert (seen.reason, seen.seems_absent) == ("Migrated", False)
    assert "backend: kvm2" in seen.message
    # Once the manifest names the other Backend, the old row can go.
    assert host.observe(web, declared=False) == Absent()

    second.harness.domain().destroy()
    assert host.observe(web) == Absent()


@pytest.mark.slow
def test_a_migration_to_an_undeclared_host_is_held_also_after_a_restart(workspace, host, second):
    address, uri = "VirtualMachine/web", host.harness.config["uri"]
    backend = document("Backend", "kvm", {"provider": "libvirt", "uri": uri})
    workspace.write(backend, document("VirtualMachine", "web", {"name": "web", "memory": "32Mi"}))
    with workspace.daemon("--interval", "1h") as daemon:
        daemon.wait_for("Synced")
        host.harness.domain().suspend()  # Only the watch can tell the daemon of this.
        eventually(lambda: host.harness.domain().state()[0] == 1, timeout=60)
        daemon.wait_for("Synced")
        migrate(host, second, LIVE | UNDEFINE_SOURCE)
        eventually(lambda: daemon.report()[address]["reason"] == "MaybeMigrated", timeout=60)
    assert workspace.apply("--yes", expect=1)[address]["status"] == "Held"
    assert host.harness.domains("web") == []
    workspace.run("approve", address, "--yes", expect=0)
    workspace.apply("--yes", expect=0)
    assert host.harness.domain().isActive()


def test_the_definition_that_a_migration_leaves_is_neither_started_nor_deleted(host, second):
    web = host.make(memory="32Mi")
    migrate(host, second, LIVE)
    for declared in (True, False):
        assert "kvm2" in host.observe(web, declared=declared).message

    host.restart()  # no Backend names the other host
    assert host.observe(web).reason == "Migrated"
    second.harness.domain().destroy()
    host.harness.domain().create()
    assert isinstance(host.observe(web), Present)


def test_a_vm_that_is_made_anew_on_another_backend_is_not_taken_for_a_migrated_one(host, second):
    old = second.make(memory="32Mi")
    new = host.want(memory="32Mi")
    new.key = old.key
    host.settle(new)
    host.harness.domain().destroy()
    host.settle(new)
    assert host.harness.domain().isActive()


def test_a_vm_on_another_vcenter_is_found_and_one_that_is_silent_holds_the_question_open(
    drive, site, vcsim
):
    with Vcsim() as other:
        peer = drive(VsphereHarness(other))
        site.restart(peers=lambda: {"west": peer.provider})
        web, db, old = site.make(), site.make("db"), site.make("old")
        other.receive(vcsim.vm("web"))
        for name in ("web", "db"):
            vcsim.destroy(vcsim.vm(name))
        moved, deleted = site.observe_all([web, db], whole=True)
        assert (moved.reason, "backend: west" in moved.message) == ("Migrated", True)
        assert deleted == Absent()

    unsure = site.observe(db)
    assert (unsure.reason, unsure.seems_absent) == ("MaybeMigrated", True)
    # Neither a new VM nor a replacement can have moved.
    site.must_write(site.deletion(old))
    assert site.observe_all([old, site.want("new")]) == [Absent(), Absent()]


def test_vms_that_vanish_together_are_made_again_a_few_a_minute(drive, libvirtd, monkeypatch):
    def write_at(seconds, vms):
        monkeypatch.setattr(pacing, "monotonic", lambda: seconds)
        return host.call(host.provider.write, "", [(vm.put(),) for vm in vms])

    def made():
        return [vm.target.family for vm in vms if host.harness.domains(vm.target.family)]

    host = drive(LibvirtHarness(libvirtd, uri=libvirtd.simulated_uri, recreationsPerMinute=2))
    vms = [host.make(name) for name in "abcde"]
    for name in "abcde":
        host.harness.delete(name)
    host.observe_all(vms)

    *_, waiting = write_at(0, vms)
    assert isinstance(waiting, InProgress) and made() == ["a", "b"]
    assert write_at(59, [vms[2], host.want("new")]) == [waiting, Done()]

    write_at(61, [])
    turns = [host.call(host.provider.follow, "", vm.key, waiting.handle) for vm in vms[2:]]
    assert [type(turn) for turn in turns] == [Outdated, Outdated, InProgress]
    write_at(61, vms[2:])
    assert made() == ["a", "b", "c", "d"]
