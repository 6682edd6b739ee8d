"""What it takes for a guest on vSphere to work: its data, its hardware, and a login."""

import json
import random
from base64 import b64decode, b64encode

import pytest
from pyVmomi import vim

from reconciler.providers import BackendError, Equal, Health, Invalid, Refused
from reconciler.providers.vm.vsphere import account
from reconciler.providers.vm.vsphere.session import shared_api
from tests.providers.vm.harnesses import VsphereHarness

HELLO = {"userData": "#cloud-config\nhostname: hello"}


def hardware(vm):
    return vm.config.hardware.numCPU, vm.config.hardware.numCoresPerSocket, vm.runtime.powerState


def test_a_stale_password_is_tried_once_and_then_only_after_minutes(
    drive, vcsim, fake, monkeypatch
):
    backends = [drive(VsphereHarness(vcsim, url=fake.url, password="stale")) for _ in range(3)]

    def knock_at(seconds):
        monkeypatch.setattr(account, "monotonic", lambda: seconds)
        for backend in backends * 3:
            backend.restart()
            with pytest.raises(BackendError, match="as soon as the password changes") as raised:
                backend.identify()
            assert raised.value.reason == "Unauthorized"
        return fake.failed_logins

    assert [knock_at(seconds) for seconds in (0, 299, 301, 899, 902)] == [1, 1, 2, 2, 3]
    assert drive(VsphereHarness(vcsim, url=fake.url)).identify()


def test_cloud_init_applies_in_a_clone_of_an_ova_and_other_clones_keep_their_vapp(
    site, vcsim, fake
):
    fake.import_from_ova(vcsim.vm("DC0_H0_VM0"))
    web = site.make(template="DC0_H0_VM0", cloudInit=HELLO)
    assert fake.user_data_in_guest(vcsim.vm("web")) == HELLO["userData"]
    assert site.verdict(web) == Equal()

    appliance = site.make("appliance", template="DC0_H0_VM0")
    assert site.change(appliance, cloudInit=HELLO).reason == "HasVapp"


def test_long_user_data_is_compressed_and_data_that_is_in_place_is_not_rewritten(site, vcsim, fake):
    text = "#cloud-config\n" + "# é, and so on\n" * 10_000
    web = site.make(cloudInit={"userData": text})
    vm = vcsim.vm("web")
    assert (fake.user_data_in_guest(vm), web.target.warnings) == (text, ())

    def store(value, encoding):
        settings = {"guestinfo.userdata": value, "guestinfo.userdata.encoding": encoding}
        options = [vim.option.OptionValue(key=key, value=each) for key, each in settings.items()]
        vcsim.reconfigure(vm, extraConfig=options)
        return site.verdict(web)

    assert store(b64encode(text.encode()).decode(), "base64") == Equal()
    repair = store("damaged", "gzip+base64")
    assert ([each.path for each in repair.diff], repair.disruption) == (["cloudInit"], "")


def test_user_data_that_no_compression_makes_fit_is_warned_of(site):
    noise = random.Random(0).randbytes(60_000).hex()
    (warning,) = site.want(cloudInit={"userData": noise}).target.warnings
    assert (warning.pointer, "64 KiB" in warning.message) == ("/cloudInit/userData", True)


def test_an_edit_or_a_new_mac_has_cloud_init_run_again_and_a_rename_does_not(site, vcsim):
    def boot():
        site.settle(web)
        settings = {each.key: each.value for each in vm.config.extraConfig}
        instance = json.loads(b64decode(settings["guestinfo.metadata"]))["instance-id"]
        return instance, vm.summary.runtime.bootTime

    web = site.make(cloudInit=HELLO, networks=["VM Network"])
    vm = vcsim.vm("web")
    boots = [boot()]
    for edit in (
        {"cloudInit": {"userData": "#cloud-config"}},
        {"cloudInit": HELLO},
        {"networks": [{"name": "VM Network", "mac": "00:50:56:00:00:01"}]},
    ):
        disruption = site.change(web, **edit).disruption
        assert "power cycle" in disruption and "userData again" in disruption
        boots.append(boot())
    instances, times = zip(*boots, strict=True)
    assert (instances[0], len(set(instances)), len(set(times))) == (web.key, 4, 4)

    assert not site.change(web, name="www").disruption
    assert boot() == boots[-1]


@pytest.mark.parametrize(("memory", "hot"), [(3072, True), (4096, False), (2052, False)])
def test_memory_is_added_hot_only_within_the_limit_and_its_steps(site, vcsim, fake, memory, hot):
    web = site.make(memory="2Gi")
    vm = vcsim.vm("web")
    vcsim.reconfigure(vm, memoryHotAddEnabled=True)
    fake.limit_hot_add(vm, 3072, 128)
    booted = vm.summary.runtime.bootTime
    assert bool(site.change(web, memory=f"{memory}Mi").disruption) != hot
    site.settle(web)
    assert (vm.config.hardware.memoryMB, vm.summary.runtime.bootTime == booted) == (memory, hot)


@pytest.mark.parametrize(("cpus", "cores"), [(12, 4), (6, 3), (5, 1)])
def test_a_change_of_cpus_keeps_the_cores_or_else_the_sockets(site, vcsim, cpus, cores):
    web = site.make(cpus=8)
    vcsim.reconfigure(vcsim.vm("web"), numCoresPerSocket=4)
    site.change(web, cpus=cpus)
    site.settle(web)
    assert hardware(vcsim.vm("web")) == (cpus, cores, "poweredOn")


def test_an_automatic_topology_stays_automatic(site, vcsim, fake):
    web = site.make(cpus=4)
    vm = vcsim.vm("web")
    vcsim.reconfigure(vm, numCoresPerSocket=4)
    fake.automatic.add(vm._moId)
    site.change(web, cpus=6)
    site.settle(web)
    assert (vm.config.hardware.numCPU, fake.automatic) == (6, {vm._moId})


def test_a_vm_that_the_host_will_not_start_runs_again_as_it_was(site, vcsim, fake):
    web = site.make(cpus=4, memory="64Mi")
    vm = vcsim.vm("web")
    vcsim.reconfigure(vm, numCoresPerSocket=2)
    fake.host_cpus = 8
    site.change(web, cpus=9, memory="128Mi")
    verdict = site.attempt_all(web)
    assert isinstance(verdict, Invalid) and "too few CPUs" in verdict.message
    assert (hardware(vm), vm.config.hardware.memoryMB) == ((4, 2, "poweredOn"), 64)

    fake.host_cpus = 16
    vm.PowerOffVM_Task()
    assert site.attempt_all(web) == Equal()
    assert hardware(vm) == (9, 1, "poweredOn")


def test_a_start_that_fails_whatever_the_spec_is_not_held_against_the_spec(site, vcsim, fake):
    web = site.make(cpus=1)
    site.change(web, cpus=2)
    fake.failing["PowerOnVM_Task"] = "the host is in maintenance"
    outcome = site.attempt_all(web)
    assert isinstance(outcome, Refused) and "maintenance" in outcome.message
    fake.failing.clear()
    assert site.attempt_all(web) == Equal()
    assert hardware(vcsim.vm("web")) == (2, 1, "poweredOn")


def test_a_vm_is_progressing_until_it_has_an_address(site, vcsim):
    web = site.make()
    assert site.health(web).health == Health.PROGRESSING
    vcsim.pretend(vcsim.vm("web"), "guest.ipAddress", "169.254.0.7")
    assert site.health(web).health == Health.PROGRESSING
    vcsim.pretend(vcsim.vm("web"), "guest.ipAddress", "10.0.0.7")
    assert site.health(web).health == Health.HEALTHY
    for nothing_to_wait_for in (site.make("off", power="stopped"), site.make("solo", networks=[])):
        assert site.health(nothing_to_wait_for).health == Health.HEALTHY


UNPLUGGED = (
    "<GuestNicInfo><macAddress>{mac}</macAddress><connected>false</connected></GuestNicInfo>"
)


@pytest.mark.parametrize(
    ("path", "kind", "value", "words"),
    [
        ("guest.guestKernelCrashed", "xsd:boolean", "true", "crashed"),
        ("guestHeartbeatStatus", "ManagedEntityStatus", "red", "no heartbeat"),
        ("runtime.question", "VirtualMachineQuestionInfo", "<text>No space</text>", "No space"),
        ("guest.net", "ArrayOfGuestNicInfo", UNPLUGGED, "disconnected"),
    ],
)
def test_a_vm_is_degraded_when_vsphere_says_so(site, vcsim, fake, path, kind, value, words):
    web = site.make()
    before = site.live(web).version
    fake.show(vcsim.vm("web"), path, kind, value.format(mac=site.outputs(web)["mac"]))
    report = site.health(web)
    assert (report.health, words in report.message) == (Health.DEGRADED, True)
    assert site.live(web).version != before


@pytest.mark.parametrize(
    ("offered", "spoken"),
    [("6.5", "6.5"), ("8.0.2.0", "8.0.2.0"), ("8.0.2.99", "8.0.2.0"), ("6.0", "6.5")],
)
def test_a_vcenter_that_pyvmomi_does_not_know_gets_the_newest_api_before_it(offered, spoken):
    assert shared_api(offered) == f"vim25/{spoken}"
