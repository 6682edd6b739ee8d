"""What it takes for a guest on libvirt to work. `make guest` proves it with a real one."""

import json
import os
import signal
from importlib import import_module
from io import BytesIO
from xml.etree.ElementTree import fromstring

import pycdlib
import pytest
import yaml

from reconciler.providers import Difference, Equal, Health, Invalid, Update, replace
from testbed.waiting import eventually

OFF = {"memory": "32Mi", "power": "stopped"}
HELLO = {"userData": "#cloud-config\nhostname: hello"}
CHANNEL = "devices/channel/target[@name='org.qemu.guest_agent.0']"
# A boot sector that does what Linux does in a panic: dx = 0x505, al = 1, out, hlt for ever.
PANICS = bytes.fromhex("ba0505 b001 ee f4 ebfd").ljust(510) + b"\x55\xaa"


def seed(host):
    """The files that the guest finds."""
    xml = fromstring(host.harness.domain().XMLDesc())
    (source,) = xml.iterfind("devices/disk[readonly]/source")
    iso = pycdlib.PyCdlib()
    iso.open(source.get("file"))
    files = {name: BytesIO() for name in next(iso.walk(rr_path="/"))[2]}
    for name, content in files.items():
        iso.get_file_from_iso_fp(content, rr_path=f"/{name}")
    iso.close()
    return {name: content.getvalue().decode() for name, content in files.items()}


def instance(files):
    return json.loads(files["meta-data"])["instance-id"]


def test_a_domain_comes_back_with_its_macs_also_after_the_loss_of_the_database(simulated):
    harness = simulated.harness
    web = simulated.make(networks=["default", "bridge:br0"], **OFF)
    first = harness.macs()
    assert len(set(first)) == 2
    harness.delete("web")
    web.memo.clear()
    simulated.settle(web)
    assert harness.macs() == first

    harness.redefine(lambda xml: xml.find("devices/interface/mac").set("address", first[1]))
    harness.redefine(lambda xml: xml.find("devices/interface[2]/mac").set("address", first[0]))
    simulated.settle(web)
    harness.delete("web")
    simulated.settle(web)
    assert harness.macs() == first[::-1]


def test_a_mac_that_the_manifest_gives_to_one_card_is_not_given_to_another(simulated):
    web = simulated.make(networks=["default"], **OFF)
    (mac,) = simulated.harness.macs()
    simulated.harness.delete("web")
    simulated.change(web, networks=["default", {"name": "default", "mac": mac}])
    simulated.settle(web)
    first, second = simulated.harness.macs()
    assert first != second == mac


def test_a_missing_agent_channel_is_put_back_for_the_next_boot_without_a_stop(simulated):
    def has_channel():
        return fromstring(simulated.harness.domain().XMLDesc()).find(CHANNEL) is not None

    web = simulated.make(networks=["default"], **OFF)
    assert has_channel()
    simulated.harness.redefine(lambda xml: xml.find("devices").remove(xml.find("devices/channel")))
    simulated.harness.domain().create()
    run = simulated.harness.domain().ID()
    missing = Difference("agentChannel", False, True)
    assert simulated.change(web, power="running") == Update((missing,))
    simulated.settle(web)
    assert simulated.harness.domain().ID() == run
    simulated.harness.domain().destroy()
    assert has_channel()


def test_an_image_without_cloud_init_data_gets_a_seed_and_later_data_still_runs(host, libvirtd):
    libvirtd.add_image("base.img")
    web = host.make(template="base.img", memory="32Mi")
    blank = seed(host)
    assert (blank["user-data"], json.loads(blank["meta-data"])["local-hostname"]) == ("", "web")
    host.harness.delete("web")
    host.settle(web)
    assert seed(host) == blank

    assert host.change(web, cloudInit=HELLO).disruption == "needs a power cycle to change cloudInit"
    host.settle(web)
    assert instance(seed(host)) == web.key != instance(blank)
    assert host.verdict(web) == Equal()


def test_a_guest_that_never_had_a_seed_does_not_come_back_with_one(host, libvirtd):
    libvirtd.add_image("base.img")
    web = host.make(template="base.img", **OFF)
    host.harness.delete("web")
    next(libvirtd.directory.glob("pool-default/*.iso")).unlink()
    host.settle(web)
    assert ".iso" not in host.harness.domain().XMLDesc()


def test_new_network_settings_take_a_boot_and_new_user_data_a_new_instance(host):
    web = host.make(cloudInit=HELLO, disks=[{"size": "1Mi"}], networks=[], memory="32Mi")
    edited = {**HELLO, "networkConfig": "version: 2"}
    assert (
        host.change(web, cloudInit=edited).disruption == "needs a power cycle to change cloudInit"
    )
    host.settle(web)
    files = seed(host)
    assert "boot" in yaml.safe_load(files["vendor-data"])["updates"]["network"]["when"]
    assert (instance(files), files["network-config"]) == (web.key, "version: 2")

    # An edit is not slipped in with a repair, even one that has no memo to go by.
    host.harness.delete("web")
    web.memo.clear()
    host.change(web, cloudInit={**edited, "userData": "#cloud-config"}, power="stopped")
    host.must_write(web.put())
    assert seed(host) == files
    assert "userData again" in host.verdict(web).disruption
    host.settle(web)
    again = instance(seed(host))
    assert (again != web.key, seed(host)["user-data"]) == (True, "#cloud-config")

    host.harness.delete("web")
    host.settle(web)
    assert not host.change(web, name="www").disruption
    host.settle(web)
    host.harness.domain("www").rename("web")
    assert instance(seed(host)) == again


def test_a_guest_that_ties_its_settings_to_its_mac_is_set_up_again_for_a_new_one(host):
    def as_first_released(xml):
        for name in ("renewsNetwork", "given"):
            del xml.find("metadata")[0].attrib[name]

    web = host.make(cloudInit=HELLO, networks=["bridge:br0"], **OFF)
    host.harness.redefine(as_first_released)
    assert host.verdict(web) == Equal()
    for mac, again in (("52:54:00:00:00:01", True), ("52:54:00:00:00:02", False)):
        before = instance(seed(host))
        planned = host.change(web, networks=[{"name": "bridge:br0", "mac": mac}])
        host.settle(web)
        assert (bool(planned.disruption), instance(seed(host)) != before) == (again, again)
        assert (host.harness.macs(), "vendor-data" in seed(host)) == ([mac], True)


@pytest.mark.parametrize("refused", [{"cpus": 1000}, {"networks": ["bridge:nowhere"]}])
def test_a_vm_that_the_host_will_not_start_runs_again_as_it_was(host, refused):
    web = host.make(cpus=2, memory="32Mi", networks=[], power="stopped")
    topology = fromstring("<topology sockets='1' cores='2' threads='1'/>")
    host.harness.redefine(lambda xml: xml.find("cpu").append(topology))
    host.change(web, power="running")
    host.settle(web)
    run, before = host.harness.domain().ID(), host.harness.domain().XMLDesc(2)

    assert host.change(web, memory="64Mi", **refused).disruption
    verdict = host.attempt_all(web)
    assert isinstance(verdict, Invalid) and verdict.reason == "RolledBack"
    assert host.harness.domain().ID() > run
    assert host.harness.domain().XMLDesc(2) == before

    assert host.change(web, cpus=1, networks=[]).disruption
    assert host.attempt_all(web) == Equal()


@pytest.mark.parametrize("added", [{"disks": [{"size": "1Mi"}] * 2}, {"cloudInit": HELLO}])
def test_a_vm_whose_new_volume_cannot_be_made_runs_again_as_it_was(host, libvirtd, added):
    web = host.make(memory="32Mi", disks=[{"size": "1Mi"}])
    before, (disk,) = host.harness.domain().XMLDesc(2), libvirtd.volumes()
    assert host.change(web, cpus=2, **added).disruption
    disk.parent.chmod(0o555)
    try:
        verdict = host.attempt_all(web)
    finally:
        disk.parent.chmod(0o755)
    assert isinstance(verdict, Invalid) and verdict.reason == "RolledBack"
    assert host.harness.domain().isActive()
    assert (host.harness.domain().XMLDesc(2), libvirtd.volumes()) == (before, [disk])

    host.harness.domain().destroy()
    assert host.attempt_all(web) == Equal()
    assert len(libvirtd.volumes()) == 2


def test_a_guest_whose_kernel_panics_is_degraded(host, libvirtd):
    libvirtd.add_image("base.img", PANICS)
    web = host.make(template="base.img", **OFF)
    host.harness.redefine(lambda xml: xml.find("devices").remove(xml.find("devices/panic")))
    assert host.verdict(web) == Update((Difference("panicDevice", False, True),))
    host.change(web, power="running")
    host.must_write(web.put(host.live(web)))
    eventually(lambda: host.health(web).health == Health.DEGRADED, timeout=90)
    assert "crashed" in host.health(web).message


def test_a_domain_whose_emulator_died_is_degraded_until_it_runs_again(host, libvirtd):
    web = host.make(memory="32Mi")
    assert host.health(web).health == Health.HEALTHY
    emulator = libvirtd.directory / "run/libvirt/qemu/run/web.pid"
    os.kill(int(emulator.read_text()), signal.SIGKILL)
    eventually(lambda: host.health(web).health == Health.DEGRADED)
    assert "crashed" in host.health(web).message
    host.settle(web)
    assert host.health(web).health == Health.HEALTHY


def test_a_domain_that_its_emulator_halted_is_degraded_and_one_that_was_paused_is_not(host):
    web = host.make(memory="32Mi")
    host.harness.domain().suspend()
    assert host.health(web).health == Health.PROGRESSING
    host.settle(web)
    monitor = import_module("libvirt_qemu").qemuMonitorCommand
    monitor(host.harness.domain(), json.dumps({"execute": "stop"}), 0)
    eventually(lambda: host.health(web).health == Health.DEGRADED)
    host.settle(web)
    assert host.health(web).health == Health.HEALTHY


def test_a_domain_is_progressing_until_it_runs_and_degraded_while_its_link_is_down(simulated):
    web = simulated.make(**OFF)
    assert simulated.health(web).health == Health.HEALTHY
    simulated.change(web, power="running")
    assert simulated.health(web).health == Health.PROGRESSING
    link = fromstring("<link state='down'/>")
    simulated.harness.redefine(lambda xml: xml.find("devices/interface").append(link))
    simulated.settle(web)
    assert simulated.health(web).health == Health.DEGRADED


def test_a_domain_comes_back_with_a_disk_that_its_manifest_no_longer_lists(host):
    web = host.make(disks=[{"size": "1Mi"}] * 2, **OFF)
    host.change(web, disks=[{"size": "1Mi"}])
    host.harness.delete("web")
    host.settle(web)
    assert len(fromstring(host.harness.domain().XMLDesc()).findall("devices/disk")) == 2


def test_a_vm_is_started_as_it_was_while_an_edit_of_its_user_data_waits(host):
    web = host.make(cloudInit=HELLO, disks=[{"size": "1Mi"}], networks=[], memory="32Mi")
    before = seed(host)
    host.change(web, cloudInit={"userData": "#cloud-config"})
    host.harness.domain().destroy()
    held = replace(web.put(host.live(web)), held=True)
    assert not host.assess(held).disruption
    host.must_write(held)
    assert host.harness.domain().isActive() and seed(host) == before
    assert "userData again" in host.verdict(web).disruption
