import json
import subprocess
import sys
import threading
from io import BytesIO
from xml.etree.ElementTree import fromstring

import pycdlib
import pytest

from reconciler.conformance import LoseReply, Proxy
from reconciler.providers import (
    Absent,
    Content,
    Equal,
    InDoubt,
    Invalid,
    Loss,
    Outdated,
    Refused,
    Replace,
    Unknown,
)
from testbed.waiting import eventually
from tests.providers.vm.harnesses import LibvirtHarness

MIB = 2**20
OFF = {"memory": "32Mi", "power": "stopped"}

# A boot sector that writes itself to the next sector and halts, deaf to the power button:
# ax = 0x0301, cx = 2, dh = 0, es:bx = 0:0x7c00, int 0x13, hlt for ever.
WRITES_ONCE = (
    bytes.fromhex("31c0 8ec0 b80103 b90200 b600 bb007c cd13 f4 ebfd").ljust(510) + b"\x55\xaa"
)


def domain(host, name="web"):
    return host.harness.domain(name)


def image_info(path):
    return json.loads(subprocess.check_output(["qemu-img", "info", "-U", "--output=json", path]))


def own_volumes(libvirtd, pool="default"):
    return [path for path in libvirtd.volumes(pool) if path.name.startswith("reconciler-")]


def write_byte(path):
    subprocess.run(["qemu-io", "-c", "write -q -P 7 4096 512", path], check=True)


def has_byte(path):
    read = ["qemu-io", "-rU", "-c", "read -q -P 7 4096 512", path]
    return subprocess.run(read, capture_output=True, check=False).returncode == 0


def threads_inside_libvirt():
    files = {ident: frame.f_code.co_filename for ident, frame in sys._current_frames().items()}
    return [
        each for each in threading.enumerate() if files.get(each.ident, "").endswith("/libvirt.py")
    ]


def attach(domain, path):
    disk = f"<disk type='file'><source file='{path}'/><target dev='vdx'/></disk>"
    domain.attachDeviceFlags(disk, 2)


def test_a_guest_boots_from_its_template_and_is_forced_off_only_after_the_timeout(host, libvirtd):
    base = libvirtd.add_image("base.img", WRITES_ONCE)
    web = host.make(template="base.img", memory="32Mi", cloudInit={"userData": "#cloud-config"})
    eventually(lambda: domain(host).blockStats("vda")[3], "the guest's write", timeout=90)
    assert base.read_bytes()[512:1024] == bytes(512)

    assert not host.change(web, disks=[{"size": "8Mi"}]).disruption
    run = domain(host).ID()
    host.settle(web)
    assert (domain(host).ID(), domain(host).blockInfo("vda")[0]) == (run, 8 * MIB)

    assert host.change(web, cpus=2).disruption == "needs a power cycle to change cpus"
    assert isinstance(host.write(web.put(host.live(web))), Outdated)
    assert domain(host).ID() == run
    host.settle(web)
    assert domain(host).ID() > run
    assert domain(host).info()[3] == 2

    host.must_write(host.deletion(web))
    assert (host.harness.domains("web"), libvirtd.volumes()) == ([], [base])


def test_a_guest_has_the_video_card_that_grub_needs_and_no_display_to_connect_to(host):
    host.make(memory="32Mi")
    devices = fromstring(domain(host).XMLDesc()).find("devices")
    assert (devices.find("video/model").get("type"), devices.find("graphics")) == ("vga", None)


def test_a_name_is_enough_for_a_running_vm_with_an_address(simulated):
    web = simulated.make()
    ((_, card),) = domain(simulated).interfaceAddresses(0).items()
    expected = {"id": web.key, "mac": card["hwaddr"], "ip": card["addrs"][0]["addr"]}
    assert simulated.outputs(web) == expected


def test_a_card_keeps_its_mac_when_it_moves_to_a_bridge(simulated):
    web = simulated.make(networks=["default", {"name": "default", "mac": "52:54:00:00:00:01"}])
    mac = simulated.outputs(web)["mac"]
    assert "52:54:00:00:00:01" in domain(simulated).XMLDesc()
    assert simulated.change(web, networks=["bridge:br0"]).disruption
    simulated.settle(web)
    (card,) = fromstring(domain(simulated).XMLDesc()).iterfind("devices/interface")
    assert (card.find("source").attrib, card.find("mac").get("address")) == ({"bridge": "br0"}, mac)


@pytest.mark.parametrize("field", ["template", "pool", "networks"])
def test_something_missing_is_named_and_nothing_is_made(host, libvirtd, field):
    web = host.want(
        disks=[{"size": "1Mi"}], **{field: ["nowhere"] if field == "networks" else "nowhere"}
    )
    for verdict in (host.verdict(web), host.write(web.put())):
        assert isinstance(verdict, Invalid | Refused)
        assert verdict.reason.endswith("NotFound") and "'nowhere'" in verdict.message
    assert (host.harness.domains("web"), libvirtd.volumes()) == ([], [])


def test_names_stay_text_in_the_xml(host, libvirtd):
    libvirtd.add_image("a&b <c>.img")
    host.make("w<e>b & 'co' é", template="a&b <c>.img", **OFF)
    assert len(host.harness.domains("w<e>b & 'co' é")) == 1


def test_disks_grow_and_never_shrink_or_go(host, libvirtd):
    base = libvirtd.add_image("base.img", size=2 * MIB)
    assert (
        host.verdict(host.want(template="base.img", disks=[{"size": "1Mi"}])).reason == "DiskShrink"
    )
    web = host.make(template=str(base), **OFF)
    host.change(web, disks=[{"size": "4Mi"}, {"size": "8Mi"}])
    host.settle(web)
    assert host.change(web, disks=[{"size": "4Mi"}], template="base.img") == Equal()
    assert host.change(web, disks=[{"size": "3Mi"}]).reason == "DiskShrink"
    first, second = map(image_info, own_volumes(libvirtd)[:2])
    assert (first["virtual-size"], first["backing-filename"]) == (4 * MIB, str(base))
    assert second["virtual-size"] == 8 * MIB


def test_cloud_init_is_a_nocloud_image_and_is_nowhere_in_the_domain(host, libvirtd):
    web = host.make(**OFF)
    host.change(web, cloudInit={"userData": "password: hunter2 é", "networkConfig": "version: 2"})
    host.settle(web)
    assert "hunter2" not in domain(host).XMLDesc()
    iso = pycdlib.PyCdlib()
    iso.open_fp(BytesIO(own_volumes(libvirtd)[0].read_bytes()))
    files = {name: BytesIO() for name in ("user-data", "network-config", "meta-data")}
    for name, content in files.items():
        iso.get_file_from_iso_fp(content, rr_path=f"/{name}")
    assert iso.pvd.volume_identifier.strip() == b"cidata"
    assert files["user-data"].getvalue().decode() == "password: hunter2 é"
    assert files["network-config"].getvalue() == b"version: 2"
    assert json.loads(files["meta-data"].getvalue())["instance-id"] == web.key


def test_a_domain_undefined_by_hand_gets_its_disk_back_and_a_replacement_does_not(host, libvirtd):
    libvirtd.add_image("old.img")
    new = libvirtd.add_image("new.img")
    web = host.make(template="old.img", **OFF)
    disk, _seed = own_volumes(libvirtd)
    write_byte(disk)
    domain(host).undefine()
    host.change(web, template="new.img")
    host.must_write(web.put())
    assert has_byte(disk)
    assert isinstance(host.verdict(web), Replace)

    host.must_write(host.deletion(web))
    host.settle(web)
    assert not has_byte(disk)
    assert image_info(disk)["backing-filename"] == str(new)


def test_a_vm_is_not_replaced_from_its_own_disk(host, libvirtd):
    web = host.make(disks=[{"size": "1Mi"}], **OFF)
    assert host.change(web, template=own_volumes(libvirtd)[0].name).reason == "OwnTemplate"


def test_volumes_that_were_deleted_by_hand_are_made_again_and_the_rest_are_kept(host, libvirtd):
    base = libvirtd.add_image("base.img")
    disks = [{"size": "2Mi"}, {"size": "1Mi"}]
    web = host.make(template="base.img", disks=disks, cloudInit={"userData": "hello"}, **OFF)
    boot, data, seed = own_volumes(libvirtd)
    write_byte(data)
    boot.unlink()
    seed.unlink()
    host.settle(web)
    info = image_info(boot)
    assert (info["virtual-size"], info["backing-filename"]) == (2 * MIB, str(base))
    assert has_byte(data) and b"hello" in seed.read_bytes()


def test_while_its_pool_is_stopped_a_vm_is_neither_deleted_nor_made_afresh(host, libvirtd):
    pool = libvirtd.add_pool("slow")
    try:
        web = host.make(pool="slow", disks=[{"size": "1Mi"}], **OFF)
        assert host.change(web, pool="default").reason == "Immutable"
        pool.destroy()
        assert host.write(host.deletion(web)).reason == "PoolNotFound"
        domain(host).undefine()
        assert host.write(web.put()).reason == "PoolNotFound"
        assert (len(own_volumes(libvirtd, "slow")), own_volumes(libvirtd)) == (1, [])
    finally:
        pool.undefine()


def test_a_delete_takes_only_volumes_that_we_made_and_no_one_else_uses(host, libvirtd):
    theirs = libvirtd.add_image("theirs.img")
    web = host.make(disks=[{"size": "1Mi"}, {"size": "1Mi"}], **OFF)
    own, lent = own_volumes(libvirtd)
    host.harness.plant("other", 1)
    attach(domain(host), theirs)
    attach(domain(host, "other"), lent)
    deletion = host.deletion(web)
    assert [loss.id for loss in deletion.losses] == [web.key, str(own)]
    host.must_write(deletion)
    assert libvirtd.volumes() == [lent, theirs]


def test_a_delete_lists_a_detached_disk_and_takes_none_that_it_did_not_list(host, libvirtd):
    web = host.make(disks=[{"size": "1Mi"}] * 3, **OFF)
    detached, gone, lent = own_volumes(libvirtd)
    host.harness.redefine(lambda xml: xml.find("devices").remove(xml.find("devices/disk")))
    gone.unlink()
    host.harness.plant("other", 1)
    attach(domain(host, "other"), lent)
    host.verdict(web)
    deletion = host.deletion(web)
    disk = Loss(str(detached), Content.DATA, follows=True)
    assert deletion.losses == (Loss(web.key, Content.DATA), disk)
    host.harness.delete("other")
    assert host.write(deletion) == Outdated(f"it would also delete {lent}")
    assert libvirtd.volumes() == [detached, lent]
    host.must_write(host.deletion(web))
    assert libvirtd.volumes() == []


def test_a_volume_that_another_vm_uses_is_neither_attached_again_nor_replaced(host, libvirtd):
    libvirtd.add_image("new.img")
    web = host.make(disks=[{"size": "1Mi"}], **OFF)
    host.harness.plant("other", 1)
    attach(domain(host, "other"), *own_volumes(libvirtd))
    host.harness.redefine(lambda xml: xml.find("devices").remove(xml.find("devices/disk")))
    assert host.verdict(web).reason == "VolumeInUse"
    assert host.change(web, template="new.img").reason == "VolumeInUse"


def test_a_domain_does_not_come_back_on_the_base_of_its_external_snapshot(host, libvirtd):
    web = host.make(disks=[{"size": "1Mi"}], memory="32Mi")
    disk_only = 16 | 4  # and with no metadata
    domain(host).snapshotCreateXML("<domainsnapshot><name>s</name></domainsnapshot>", disk_only)
    host.harness.delete("web")
    outcome = host.write(web.put())
    assert (outcome.reason, host.harness.domains("web")) == ("VolumeInUse", [])
    assert "-0.s is an overlay" in outcome.message


def test_the_overlay_of_an_external_snapshot_grows_and_goes_with_its_vm(host, libvirtd):
    web = host.make(disks=[{"size": "1Mi"}], memory="32Mi")
    domain(host).snapshotCreateXML("<domainsnapshot><name>s</name></domainsnapshot>", 16 | 4)
    assert host.change(web, disks=[{"size": "2Mi"}]).diff
    host.settle(web)
    assert domain(host).blockInfo("vda")[0] == 2 * MIB
    web.memo.clear()
    deletion = host.deletion(web)
    assert [loss.id for loss in deletion.losses[1:]] == list(map(str, own_volumes(libvirtd)))
    assert len(deletion.losses) == 3
    host.must_write(deletion)
    assert libvirtd.volumes() == []


def test_a_disk_in_no_pool_is_compared_and_grows_once_the_vm_runs(host, libvirtd):
    disk = libvirtd.own(libvirtd.directory / "no-pool") / "data.img"
    disk.write_bytes(bytes(MIB))
    disk.chmod(0o666)
    web = host.make(**OFF)
    attach(domain(host), disk)
    assert host.change(web, disks=[{"size": "1Mi"}]) == Equal()
    assert host.change(web, disks=[{"size": "2Mi"}]).reason == "PoolNotFound"
    away = disk.rename(disk.with_suffix(".away"))
    assert host.verdict(web).reason == "DiskUnreadable"
    away.rename(disk)
    host.change(web, power="running")
    host.settle(web)
    assert disk.stat().st_size == 2 * MIB
    host.must_write(host.deletion(web))
    assert disk.exists()


def test_the_volumes_of_a_domain_undefined_by_hand_are_not_forgotten(host, libvirtd):
    web = host.make(disks=[{"size": "1Mi"}], **OFF)
    (disk,) = own_volumes(libvirtd)
    domain(host).undefine()
    seen = host.observe(web, declared=False)
    assert (seen.reason, seen.seems_absent) == ("VolumesLeft", True) and str(disk) in seen.message
    assert host.observe(web) == Absent()
    disk.unlink()
    assert host.observe(web, declared=False) == Absent()


def test_the_checkpoint_of_a_backup_does_not_stop_a_delete_half_way(host, libvirtd):
    web = host.make(disks=[{"size": "1Mi"}], **OFF)
    subprocess.run(["qemu-img", "amend", "-o", "compat=1.1", *own_volumes(libvirtd)], check=True)
    domain(host).create()
    domain(host).checkpointCreateXML("<domaincheckpoint/>")
    host.must_write(host.deletion(web))
    assert (host.harness.domains("web"), libvirtd.volumes()) == ([], [])


def test_a_create_cut_short_is_on_record_and_is_finished_later(drive, libvirtd):
    with Proxy("127.0.0.1", libvirtd.port) as proxy:
        host = drive(LibvirtHarness(libvirtd, proxy))
        web = host.want(disks=[{"size": "1Mi"}], cloudInit={"userData": "x"}, **OFF)
        with proxy.inject(LoseReply(), when=host.harness.is_write):
            assert isinstance(host.write(web.put()), InDoubt)
        assert (host.live(web).mark, libvirtd.volumes()) == (web.mark, [])
        host.settle(web, ignore=("/disks", "/cloudInit"))
        assert len(libvirtd.volumes()) == 2


def test_a_vm_that_fails_to_start_stays_recorded_and_says_why(host, libvirtd):
    web = host.make(**OFF)
    attach(domain(host), libvirtd.directory / "missing.img")
    host.change(web, power="running")
    outcome = host.write(web.put(host.live(web)))
    assert isinstance(outcome, Refused) and "Cannot access storage file" in outcome.message
    assert host.live(web).mark == web.mark


def test_a_running_domain_paused_edited_or_undefined_by_hand_is_put_right_without_a_stop(host):
    web = host.make(cpus=1, memory="32Mi")
    run = domain(host).ID()
    for by_hand in (
        lambda: domain(host).suspend(),
        lambda: host.harness.alter("web", 2),
        lambda: domain(host).undefine(),
    ):
        by_hand()
        assert not host.verdict(web).disruption
        assert host.settle(web).mark == web.mark
        assert (domain(host).ID(), domain(host).state()[0], domain(host).isPersistent()) == (
            run,
            1,
            1,
        )
        assert fromstring(domain(host).XMLDesc(2)).findtext("vcpu") == "1"


def test_a_domain_stopped_and_renamed_by_hand_is_put_right_in_place(simulated):
    web = simulated.make()
    domain(simulated).destroy()
    domain(simulated).rename("oops")
    simulated.settle(web)
    assert (domain(simulated).UUIDString(), domain(simulated).isActive()) == (web.key, 1)
    assert simulated.harness.domains("oops") == []


def test_an_edit_keeps_what_others_put_in_the_xml(host):
    def add(xml):
        xml.find("devices").append(fromstring("<graphics type='vnc' passwd='sesame'/>"))
        xml.find("metadata").append(fromstring("<team xmlns='urn:other'>ops</team>"))

    web = host.make(**OFF)
    host.harness.redefine(add)
    host.change(web, memory="64Mi")
    host.settle(web)
    assert "passwd='sesame'" in domain(host).XMLDesc(1)
    assert "ops" in domain(host).metadata(2, "urn:other")


def test_a_domain_is_not_stopped_for_memory_that_its_numa_cells_decide(host):
    cells = fromstring("<numa><cell id='0' cpus='0' memory='32' unit='MiB'/></numa>")
    web = host.make(**OFF)
    host.harness.redefine(lambda xml: xml.find("cpu").append(cells)).create()
    assert host.change(web, memory="64Mi", power="running").reason == "Immutable"


def test_a_domain_whose_metadata_was_erased_is_known_by_its_id(host):
    web = host.make(**OFF)
    ids = host.live(web).ids
    host.harness.redefine(lambda xml: xml.remove(xml.find("metadata")))
    assert (host.live(web).mark, host.live(web).ids) == (None, ids)


def test_a_clone_made_by_hand_is_not_ours_though_it_carries_the_mark(host):
    def as_copy(xml):
        xml.find("name").text = "copy"
        xml.remove(xml.find("uuid"))

    web = host.make(**OFF)
    copy = host.harness.redefine(as_copy)
    assert str(web.mark) in copy.XMLDesc()
    assert host.inventory()[copy.UUIDString()].mark is None


def test_a_hung_or_stopped_daemon_is_unknown_and_its_return_is_noticed(host, libvirtd):
    web, missing = host.make(**OFF), host.want("missing")
    identity = host.identify()
    host.restart(timeout=0.5)
    eventually(lambda: host.observe(missing) == Absent())
    for outage in (libvirtd.freeze, libvirtd.stop):
        outage()
        assert all(isinstance(each, Unknown) for each in host.observe_all([web, missing]))
        # A call that is left hanging must not keep the process from exiting.
        assert all(thread.daemon for thread in threads_inside_libvirt())
    libvirtd.start()
    eventually(lambda: host.observe(missing) == Absent())
    host.restart()
    assert (host.live(web).mark, host.identify()) == (web.mark, identity)
