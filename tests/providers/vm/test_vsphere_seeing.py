import pytest
from pyVmomi import vim

from reconciler.conformance import HttpProxy
from reconciler.providers import Absent, BackendError, Equal, Present, Unknown
from testbed.vcsim import Vcsim
from tests.providers.vm.harnesses import VsphereHarness


@pytest.fixture
def site(drive, vcsim, fake):
    return drive(VsphereHarness(vcsim, url=fake.url))


def reasons(site, vm):
    """From a read of the one key and from a read of all."""
    seen = [site.observe_all([vm], whole=whole)[0] for whole in (False, True)]
    return {each.reason if isinstance(each, Unknown) else type(each).__name__ for each in seen}


@pytest.mark.parametrize("state", ["orphaned", "inaccessible", "disconnected", "invalid"])
def test_a_vm_that_vcenter_has_lost_touch_with_is_unknown(site, vcsim, state):
    web, db = site.make(), site.make("db")
    vcsim.pretend(vcsim.vm("web"), "runtime.connectionState", state)
    assert reasons(site, web) == {state.title()}
    assert reasons(site, db) == {"Present"}


def test_a_strangers_broken_vm_stands_only_in_its_namesakes_way(site, vcsim):
    vcsim.pretend(vcsim.create("broken"), "runtime.connectionState", "orphaned")
    for name, blocked in (("web", False), ("broken", True)):
        found = site.inventory(like=[site.want(name).target])
        assert any(isinstance(each, Unknown) for each in found.values()) is blocked


def test_every_page_is_read_and_a_failed_page_proves_nothing(site, vcsim, fake):
    web, gone = site.make(), site.make("gone")
    vcsim.destroy(vcsim.vm("gone"))
    fake.page_size = 2
    assert (reasons(site, web), reasons(site, gone)) == ({"Present"}, {"Absent"})
    fake.fail_later_pages = True
    assert reasons(site, web) == reasons(site, gone) == {"ServerError"}


def test_a_vm_hidden_by_a_permission_is_not_deleted(site, vcsim, fake):
    web = site.make()
    fake.forbidden.add(vcsim.vm("web")._moId)
    site.restart()
    assert reasons(site, web) == {"Forbidden"}


@pytest.mark.parametrize("place", ["folder", "host"])
def test_a_vm_that_vanished_with_its_folder_or_host_is_not_deleted(site, vcsim, fake, place):
    vcsim.find("DC0/vm").CreateFolder("prod")
    web = site.make(folder="prod")
    vm = vcsim.vm("web")
    fake.removed = {vm._moId, (vm.parent if place == "folder" else vm.runtime.host)._moId}
    assert reasons(site, web) == {"OutOfSight"}
    fake.removed = {vm._moId}
    assert reasons(site, web) == {"Unregistered"}


def test_in_a_rebuilt_vcenter_a_vm_that_is_not_back_yet_is_not_deleted(site, vcsim):
    back, away = site.make("back"), site.make("away")
    vcsim.destroy(vcsim.vm("away"))
    back.memo["site"] = away.memo["site"] = "the former vCenter"
    found, missing = site.observe_all([back, away], whole=True)
    assert (found.mark, missing.reason) == (back.mark, "OutOfSight")
    assert site.observe(away).reason == "OutOfSight"


def test_a_clone_made_by_hand_is_not_ours_though_it_carries_the_mark(site, vcsim):
    web = site.make()
    copy = vcsim.clone(vcsim.vm("web"), "copy")
    assert any(str(web.mark) in option.value for option in copy.config.extraConfig)
    vcsim.destroy(vcsim.vm("web"))
    assert site.observe(web) == Absent()
    assert site.inventory()[copy.config.instanceUuid].mark is None


def test_a_vm_whose_uuid_was_edited_is_still_ours(site, vcsim):
    web = site.make()
    vcsim.reconfigure(vcsim.vm("web"), instanceUuid="50000000-0000-4000-8000-000000000000")
    assert reasons(site, web) == {"Present"}
    assert (site.live(web).mark, site.verdict(web)) == (web.mark, Equal())


def test_of_two_vms_with_one_uuid_only_the_recorded_one_is_ours(site, vcsim):
    web = site.make()
    vcsim.create("twin", instanceUuid=web.key)
    assert site.observe_all([web], whole=True)[0].family == "web"
    assert site.inventory()[web.key].reason == "DuplicateUuid"


def test_a_vm_is_not_made_again_under_a_name_that_a_stranger_took(site, vcsim):
    web = site.make()
    vcsim.destroy(vcsim.vm("web"))
    theirs = vcsim.create("web")
    assert site.verdict(web).reason == site.write(web.put()).reason == "NameTaken"
    assert vcsim.vms("web") == [theirs]


def test_the_ip_is_the_first_cards_and_never_link_local(site, vcsim):
    web = site.make()
    before = site.live(web).version
    vcsim.pretend(vcsim.vm("web"), "guest.ipAddress", "169.254.3.4")
    assert "ip" not in site.outputs(web)
    vcsim.pretend(vcsim.vm("web"), "guest.ipAddress", "10.0.0.7")
    assert site.outputs(web)["ip"] == "10.0.0.7"
    assert site.live(web).version != before


def test_a_login_that_ended_is_renewed_for_reads_and_writes(drive, vcsim):
    def end_logins():
        sessions = vcsim.content.sessionManager
        others = {each.key for each in sessions.sessionList} - {sessions.currentSession.key}
        assert others
        sessions.TerminateSession(list(others))

    site = drive(VsphereHarness(vcsim))
    web = site.make()
    for whole in (False, True):
        end_logins()
        (live,) = site.observe_all([web], whole=whole)
        assert isinstance(live, Present)
    end_logins()
    site.must_write(web.delete(live))
    assert vcsim.vms("web") == []


@pytest.mark.parametrize(
    ("config", "reason"),
    [({"password": "wrong"}, "Unauthorized"), ({"datacenter": "typo"}, "NoDatacenter")],
)
def test_a_wrong_setting_is_named(drive, vcsim, config, reason):
    with pytest.raises(BackendError) as raised:
        drive(VsphereHarness(vcsim, **config)).identify()
    assert raised.value.reason == reason


def test_the_certificate_is_checked_on_loopback_too(drive):
    with Vcsim(tls=True) as vcsim:
        trusted = drive(VsphereHarness(vcsim)).identify()
        assert drive(VsphereHarness(vcsim, tls={"insecure": True})).identify() == trusted
        with pytest.raises(BackendError, match="CERTIFICATE_VERIFY_FAILED"):
            drive(VsphereHarness(vcsim, tls={})).identify()


def test_a_vm_that_an_extension_manages_is_never_offered_for_adoption(site, vcsim):
    claim = vim.ext.ManagedByInfo(extensionKey="com.vmware.vim.eam", type="agent")
    key = vcsim.create("agent", managedBy=claim).config.instanceUuid
    live = site.inventory()[key]
    assert (live.manager, site.provider.describe("", key, live)) == ("com.vmware.vim.eam", None)


def test_a_quiet_pass_costs_the_same_few_requests_for_one_vm_or_many(drive, vcsim):
    with HttpProxy(vcsim.url) as proxy:
        site = drive(VsphereHarness(vcsim, proxy))
        vms = []
        for more in (1, 5):
            vms += [site.make(f"vm{len(vms)}-{number}") for number in range(more)]
            site.observe_all(vms, whole=True)
            with proxy.record() as requests:
                site.identify()
                assert all(isinstance(each, Present) for each in site.observe_all(vms, whole=True))
            assert len(requests) == 4
