import json
from base64 import b64decode
from dataclasses import replace

import pytest
from pyVmomi import vim

from reconciler.providers import Absent, Equal, InProgress, Invalid, Outdated, Refused, Replace
from reconciler.providers.vm.vsphere.hardware import detach_foreign_disks
from testbed.vcsim import Vcsim, finished
from tests.providers.vm.harnesses import VsphereHarness

GIB = 2**20  # in KiB, as vSphere counts


@pytest.fixture
def template(site, vcsim):
    vcsim.find("DC0/vm").CreateFolder("golden")
    spec = {"cpus": 2, "memory": "64Mi", "disks": [{"size": "2Gi"}], "folder": "golden"}
    made = site.make("debian", power="stopped", **spec)
    site.must_write(made.release(site.live(made)))
    vcsim.vm("debian").MarkAsTemplate()
    return "debian"


def devices(vm, kind):
    return [each for each in vm.config.hardware.device if isinstance(each, kind)]


def disk_sizes(vm):
    return sorted(disk.capacityInKB for disk in devices(vm, vim.vm.device.VirtualDisk))


def cards(vm):
    return devices(vm, vim.vm.device.VirtualEthernetCard)


def test_a_name_is_enough_for_a_running_vm(site, vcsim):
    web = site.make()
    vm = vcsim.vm("web")
    assert (vm.runtime.powerState, vm.config.hardware.memoryMB) == ("poweredOn", 512)
    assert site.outputs(web) == {"id": vm.config.instanceUuid, "mac": cards(vm)[0].macAddress}


def test_a_clone_takes_what_is_left_out_from_its_template(site, vcsim, template):
    site.make(template=template, memory="128Mi", disks=[{"size": "3Gi"}, {"size": "5Gi"}])
    vm = vcsim.vm("web")
    assert (vm.config.hardware.numCPU, vm.config.hardware.memoryMB) == (2, 128)
    assert (vm.parent.name, disk_sizes(vm)) == ("golden", [3 * GIB, 5 * GIB])
    assert disk_sizes(vcsim.vm(template)) == [2 * GIB]


def test_a_further_disk_or_card_comes_after_the_templates(site, vcsim):
    networks = ["DC0_DVPG0", "VM Network"]
    disks = [{"size": "2Gi"}, {"size": "1Gi"}]
    web = site.make(template="DC0_H0_VM0", disks=disks, networks=networks)
    assert disk_sizes(vcsim.vm("web")) == [GIB, 2 * GIB]
    assert site.outputs(web)["mac"] == next(
        card.macAddress for card in cards(vcsim.vm("web")) if card.unitNumber == 7
    )


@pytest.mark.parametrize("bus", ["VirtualAHCIController", "VirtualNVMEController"])
def test_a_further_disk_goes_behind_a_boot_disk_that_is_not_on_scsi(site, vcsim, bus):
    device = vim.vm.device
    web = site.make(power="stopped")
    backing = device.VirtualDisk.FlatVer2BackingInfo(fileName="", diskMode="persistent")
    boot = device.VirtualDisk(
        key=16000, controllerKey=15000, unitNumber=0, capacityInKB=2 * GIB, backing=backing
    )
    changes = [
        device.VirtualDeviceSpec(operation="add", device=getattr(device, bus)(key=15000)),
        device.VirtualDeviceSpec(operation="add", device=boot, fileOperation="create"),
    ]
    vcsim.reconfigure(vcsim.vm("web"), deviceChange=changes)
    site.change(web, power="stopped", disks=[{"size": "2Gi"}, {"size": "5Gi"}])
    site.settle(web)
    disks = devices(vcsim.vm("web"), device.VirtualDisk)
    slots = {(disk.controllerKey, disk.unitNumber): disk.capacityInKB for disk in disks}
    assert slots == {(15000, 0): 2 * GIB, (15000, 1): 5 * GIB}


def test_a_clone_on_another_network_does_not_ask_for_its_templates_mac(site, vcsim, template):
    theirs = cards(vcsim.vm(template))[0].macAddress
    web = site.make(template=template, networks=["DC0_DVPG0"])
    assert site.outputs(web)["mac"] != theirs


def test_what_the_manifest_leaves_out_is_not_drift(site, vcsim):
    web = site.make()
    vcsim.reconfigure(vcsim.vm("web"), numCPUs=4, memoryMB=1024)
    finished(vcsim.find("DC0/vm").CreateFolder("moved").MoveIntoFolder_Task([vcsim.vm("web")]))
    assert site.verdict(web) == Equal()


@pytest.mark.parametrize("field", ["template", "folder", "resourcePool", "datastore", "networks"])
def test_something_missing_is_named_and_nothing_is_made(site, vcsim, field):
    web = site.want(**{field: ["nowhere"] if field == "networks" else "nowhere"})
    for verdict in (site.verdict(web), site.write(web.put())):
        assert isinstance(verdict, Invalid | Refused)
        assert verdict.reason.endswith("NotFound") and "'nowhere'" in verdict.message
    assert vcsim.vms("web") == []


def test_an_ambiguous_pool_lists_the_choices(site):
    verdict = site.verdict(site.want(resourcePool="Resources"))
    assert "DC0/host/DC0_C0/Resources, DC0/host/DC0_H0/Resources" in verdict.message


def test_a_vm_stopped_renamed_and_moved_by_hand_is_put_right_in_place(site, vcsim):
    home = vcsim.find("DC0/vm").CreateFolder("prod")
    web = site.make(folder="prod", resourcePool="DC0_C0")
    vm = vcsim.vm("web")
    finished(vm.PowerOffVM_Task())
    vcsim.reconfigure(vm, name="oops")
    elsewhere = vcsim.find("DC0/host/DC0_H0").resourcePool
    finished(vm.RelocateVM_Task(vim.vm.RelocateSpec(folder=vcsim.find("DC0/vm"), pool=elsewhere)))
    assert not site.verdict(web).disruption
    site.settle(web)
    assert (vcsim.vms("web"), vm.parent, vm.runtime.powerState) == ([vm], home, "poweredOn")
    assert vm.resourcePool == vcsim.find("DC0/host/DC0_C0").resourcePool


def test_more_cpus_need_a_power_cycle_unless_they_can_be_added_hot(site, vcsim):
    web = site.make(cpus=1)
    vm = vcsim.vm("web")
    booted = vm.summary.runtime.bootTime
    assert site.change(web, cpus=2).disruption == "needs a power cycle to change cpus"
    site.settle(web)
    rebooted = vm.summary.runtime.bootTime
    assert rebooted > booted

    vcsim.reconfigure(vm, cpuHotAddEnabled=True)
    assert not site.change(web, cpus=4).disruption
    site.settle(web)
    assert (vm.config.hardware.numCPU, vm.summary.runtime.bootTime) == (4, rebooted)
    assert site.change(web, cpus=2).disruption


def test_a_guest_is_asked_to_shut_down_and_is_forced_only_after_the_timeout(site, vcsim, fake):
    web = site.make()
    vm = vcsim.vm("web")
    vcsim.pretend(vm, "guest.toolsRunningStatus", "guestToolsRunning")
    fake.deaf_guests = True
    site.change(web, power="stopped")
    assert isinstance(site.write(web.put(site.live(web))), Outdated)
    assert vm.runtime.powerState == "poweredOn"
    site.must_write(web.put(site.live(web)))
    assert vm.runtime.powerState == "poweredOff"


def test_ignored_fields_are_set_at_creation_and_ignored_power_is_never_cycled(
    site, vcsim, template
):
    web = site.want(template=template, cpus=4)
    site.settle(web, ignore=("/cpus", "/power"))
    vm = vcsim.vm("web")
    assert (vm.config.hardware.numCPU, vm.runtime.powerState) == (4, "poweredOn")
    site.change(web, memory="1Gi")
    assert site.verdict(web, ignore=("/power",)).reason == "NeedsStop"


def test_disks_grow_and_never_shrink_or_go(site, vcsim, template):
    assert (
        site.verdict(site.want(template=template, disks=[{"size": "1Gi"}])).reason == "DiskShrink"
    )
    web = site.make(disks=[{"size": "1Gi"}])
    assert not site.change(web, disks=[{"size": "2Gi"}, {"size": "4Gi"}]).disruption
    site.settle(web)
    assert site.change(web, disks=[{"size": "2Gi"}]) == Equal()
    assert site.change(web, disks=[{"size": "1Gi"}]).reason == "DiskShrink"
    assert isinstance(site.write(web.put(site.live(web))), Refused)
    assert disk_sizes(vcsim.vm("web")) == [2 * GIB, 4 * GIB]


def test_a_card_keeps_its_mac_when_it_moves_to_a_port_group(site, vcsim):
    web = site.make(networks=["VM Network", {"name": "VM Network", "mac": "00:50:56:00:00:01"}])
    first, second = cards(vcsim.vm("web"))
    assert second.macAddress == "00:50:56:00:00:01"
    site.change(web, networks=["DC0_DVPG0"])
    site.settle(web)
    (card,) = cards(vcsim.vm("web"))
    assert card.backing.port.portgroupKey == vcsim.find("DC0/network/DC0_DVPG0").key
    assert card.macAddress == first.macAddress


def test_a_port_group_is_known_by_its_key_where_that_is_not_its_reference(site, vcsim, fake):
    fake.imported_switch = True
    web = site.make(networks=["DC0_DVPG0"])
    assert [link.network for link in site.live(web).body.links] == ["DC0_DVPG0"]
    (card,) = cards(vcsim.vm("web"))
    assert card.backing.port.portgroupKey == vcsim.find("DC0/network/DC0_DVPG0").key


def test_cloud_init_travels_as_guestinfo_and_shows_in_no_diff(site, vcsim):
    web = site.make(cloudInit={"userData": "password: <old>"})
    verdict = site.change(web, cloudInit={"userData": "password: hunter2", "networkConfig": "v: 2"})
    assert [each.path for each in verdict.diff] == ["cloudInit"]
    assert "hunter2" not in repr((verdict, site.settle(web)))
    settings = {each.key: each.value for each in vcsim.vm("web").config.extraConfig}
    assert b64decode(settings["guestinfo.userdata"]) == b"password: hunter2"
    metadata = json.loads(b64decode(settings["guestinfo.metadata"]))
    assert (metadata["instance-id"][:36], b64decode(metadata["network"])) == (web.key, b"v: 2")


def test_another_template_is_a_replace_but_only_if_it_exists(site, template):
    web = site.make(template=template)
    assert site.change(web, template="/DC0/vm/golden/debian") == Equal()
    assert isinstance(site.change(web, template="DC0_H0_VM0"), Replace)
    assert site.change(web, template="typo").reason == "TemplateNotFound"
    assert site.change(web, template="web").reason == "OwnTemplate"


def test_a_slow_clone_holds_up_no_other_write_and_a_retry_makes_no_second(
    site, vcsim, fake, template
):
    fake.slow_clones = True
    web, db = site.want(template=template), site.want("db")
    cloning, _ = site.call(site.provider.write, "", [(web.put(),), (db.put(),)])
    assert isinstance(cloning, InProgress)
    assert site.verdict(db) == Equal()

    site.restart()
    assert isinstance(site.call(site.provider.follow, "", web.key, cloning.handle), InProgress)
    assert site.observe(web).reason == "Unreadable"
    assert isinstance(site.write(web.put()), Refused | Outdated)
    site.change(web, name="renamed")
    assert site.observe(web).reason == "Unreadable"

    fake.finish_clones()
    site.settle(web)
    assert (len(vcsim.vms("renamed")), vcsim.vms("web")) == (1, [])


def test_a_vm_that_was_unregistered_is_made_again_only_with_approval(site, vcsim, fake):
    web = site.make(power="stopped", disks=[{"size": "1Gi"}])
    (old_disk,) = vcsim.directory.glob("*/web*/web.vmdk")
    vcsim.vm("web").UnregisterVM()
    for declared in (True, False):
        seen = site.observe(web, declared=declared)
        assert (seen.reason, seen.seems_absent) == ("Unregistered", True)
        assert f"{old_disk.parent.name}/web.vmx" in seen.message
    old_disk.with_suffix(".vmx").unlink()
    assert site.observe(web) == Absent()
    fake.failing["SearchDatastore_Task"] = "the datastore is not accessible"
    assert site.observe(web).reason == "MaybeUnregistered"

    site.settle(web)
    assert old_disk.exists()
    assert len(list(vcsim.directory.glob("*/web*/web.vmdk"))) == 2


@pytest.fixture
def borrower(site, vcsim):
    """A VM with a disk of its own, and one of another VM."""
    site.make("files", power="stopped", disks=[{"size": "1Gi"}])
    web = site.make(disks=[{"size": "1Gi"}])
    (theirs,) = devices(vcsim.vm("files"), vim.vm.device.VirtualDisk)
    (ours,) = devices(vcsim.vm("web"), vim.vm.device.VirtualDisk)
    theirs.key, theirs.controllerKey, theirs.unitNumber = -1, ours.controllerKey, 1
    attach = vim.vm.device.VirtualDeviceSpec(operation="add", device=theirs)
    vcsim.reconfigure(vcsim.vm("web"), deviceChange=[attach])
    return web, ours


def test_a_move_to_another_datastore_carries_off_no_disk_from_elsewhere(site, vcsim, borrower):
    directory = vcsim.directory / "second"
    directory.mkdir()
    storage = vcsim.vm("web").runtime.host.configManager.datastoreSystem
    storage.CreateLocalDatastore("second", str(directory))
    verdict = site.change(borrower[0], datastore="second")
    assert verdict.reason == "ForeignDisk" and "/files.vmdk" in verdict.message
    assert site.change(site.make("db", datastore="LocalDS_0"), datastore="second").diff


def test_a_delete_spares_a_disk_that_was_attached_from_elsewhere(site, vcsim, fake, borrower):
    web, ours = borrower
    # The simulator would spare it anyway, so look at what is attached when the VM is destroyed.
    fake.failing["Destroy_Task"] = "not now"
    deletion = site.deletion(web)
    listed = [loss.id for loss in deletion.losses if loss.holds_data]
    assert listed == [web.key, ours.backing.fileName]
    assert isinstance(site.write(deletion), Refused)
    assert [disk.key for disk in devices(vcsim.vm("web"), vim.vm.device.VirtualDisk)] == [ours.key]


def test_a_vm_without_a_directory_of_its_own_takes_no_disk_with_it(site):
    vm = site.live(site.make(disks=[{"size": "1Gi"}])).body
    assert not detach_foreign_disks(vm)
    assert len(detach_foreign_disks(replace(vm, home=""))) == 1


def test_a_lone_esxi_host_needs_no_datacenter(drive):
    with Vcsim(esxi=True) as esxi:
        host = drive(VsphereHarness(esxi))
        host.make()
        assert esxi.vm("web").runtime.powerState == "poweredOn"
        assert esxi.vm("web").runtime.host.hardware.systemInfo.uuid in host.identify()
