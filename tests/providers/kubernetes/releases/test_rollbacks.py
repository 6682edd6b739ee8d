"""`onFailure: rollback`, with nobody there."""

import pytest
import yaml

from reconciler.conformance.faults import Reply
from testbed.command import eventually
from tests.providers.kubernetes.objects import backend, config_map, stateful_set, write_files
from tests.providers.kubernetes.releases.shop import (
    SHOP,
    after_apply,
    losses,
    release,
    with_each_helm,
)


def careful(values=None, **lifecycle):
    return release(values, lifecycle, onFailure="rollback")


def image(body):
    return body["spec"].get("template", body)["spec"]["containers"][0]["image"]


@with_each_helm
def test_a_failed_upgrade_is_undone_and_tried_again_only_when_approved(
    declare, workspace, hands, kubelet
):
    declare(careful({"copy": True}, protect=False))
    workspace.apply("--wait", expect=0)
    bad = {"colour": "blue", "migration": "fails", "when": "post-upgrade"}
    declare(careful(bad, protect=False))
    entry = workspace.apply(expect=1)[SHOP]
    assert (entry["status"], entry["reason"]) == ("Failed", "RolledBack")
    assert "Job/migrate" in entry["message"]
    assert hands.settings() == {"colour": "red"} and hands.secret("copy")

    hands.delete("configmaps", "settings")
    assert workspace.apply("--yes", expect=1)[SHOP]["reason"] == "RolledBack"
    assert (len(hands.revisions()), hands.settings()) == (3, {"colour": "red"})
    workspace.run("approve", "--yes", SHOP, expect=0)
    assert workspace.apply("--yes", expect=1)[SHOP]["reason"] == "RolledBack"
    assert (len(hands.revisions()), hands.settings()) == (5, {"colour": "red"})

    declare(careful({"copy": True}, protect=False))
    workspace.apply(expect=0)
    assert len(hands.revisions()) == 5


@pytest.mark.slow
def test_a_broken_image_goes_back_at_its_deadline_with_its_stuck_pod(
    declare, workspace, hands, chart, kubelet
):
    database = stateful_set("db", container={"image": "db:TAG"}, volumeClaimTemplates=[])
    write_files(
        chart, {"templates/db.yaml": yaml.safe_dump(database).replace("TAG", "{{ .Values.tag }}")}
    )
    declare(careful({"tag": "1"}))
    workspace.apply("--wait", expect=0)
    declare(careful({"tag": "hangs"}, deadline="5s"))
    with workspace.daemon("--interval", "1h") as daemon:
        eventually(lambda: daemon.report()[SHOP]["reason"] == "RolledBack", timeout=200)
        eventually(lambda: daemon.report()[SHOP]["health"] == "Healthy", timeout=100)
        assert "no progress for 5s" in daemon.report()[SHOP]["message"]
    assert hands.revisions() == ["superseded", "superseded", "deployed"]
    assert image(hands.get("deployments", "web")) == "web:1"
    assert image(hands.get("pods", "db-0")) == "db:1"
    events = workspace.run("history", "-o", "json").json["events"]
    lost = [loss["id"] for each in events for loss in each["losses"]]
    assert lost == [f"Pod/{hands.namespace}/db-0"]
    assert "drifted" not in {each["event"] for each in events}


@pytest.mark.slow
def test_a_rollback_keeps_new_data_and_survives_a_kill(declare, workspace, hands, kubelet):
    slow = {"migration": "hangs", "when": "pre-rollback"}
    declare(careful(slow))
    workspace.apply("--wait", expect=0)
    added = {"volume": True, "copy": True, "random": True}
    declare(careful({**added, "migration": "fails", "when": "post-upgrade"}))
    with workspace.popen("apply", "-f", "manifests") as process:
        eventually(lambda: "migrate:hangs" in str(hands.get("jobs", "migrate")), timeout=120)
        process.kill()
    kubelet.fate = lambda pod: "works"
    before = hands.secret(), hands.secret("copy"), hands.get("persistentvolumeclaims", "data")
    assert after_apply(workspace)[SHOP]["reason"] == "RolledBack"
    assert hands.revisions()[1:] == ["failed", "failed", "deployed"]
    assert (hands.secret(), hands.secret("copy")) == before[:2] and "salt" in before[0]
    claim = hands.get("persistentvolumeclaims", "data")["metadata"]
    assert claim["uid"] == before[2]["metadata"]["uid"] and "deletionTimestamp" not in claim
    declare(careful(slow))
    entry = after_apply(workspace)[SHOP]
    assert entry["status"] == "Held" and losses(entry)["PersistentVolumeClaim/data"]


@pytest.mark.slow
def test_neither_a_first_install_nor_a_release_that_was_healthy_goes_back(
    declare, workspace, hands, kubelet
):
    declare(careful({"migration": "fails", "when": "post-install"}))
    assert workspace.apply(expect=1)[SHOP]["reason"] == "InstallFailed"
    for colour in ("red", "blue"):
        declare(careful({"colour": colour}, deadline="1h"))
        workspace.apply("--wait", expect=0)
    before = hands.revisions()
    kubelet.fate = lambda pod: "hangs"
    for name in hands.items("pods"):
        hands.delete("pods", name)
    declare(careful({"colour": "blue"}, deadline="1s"))
    eventually(lambda: workspace.apply()[SHOP]["health"] == "Degraded", timeout=120)
    assert (hands.revisions(), hands.settings()) == (before, {"colour": "blue"})


def test_a_rollback_does_not_delete_what_the_upgrade_took_in(declare, workspace, hands, chart):
    declare(careful())
    workspace.apply(expect=0)
    hands.cluster.create(hands.path("configmaps"), config_map("legacy", a="b", theirs="kept"))
    bodies = [config_map("legacy", a="b"), config_map("settings2", **{"no spaces": "allowed"})]
    write_files(chart, {"templates/more.yaml": yaml.safe_dump_all(bodies)})
    declare(release(onFailure="rollback", takeOwnership=True))
    entry = workspace.apply("--yes")[SHOP]
    assert (entry["reason"], hands.revisions()[1:]) == ("RolledBack", ["failed", "deployed"])
    assert hands.get("configmaps", "legacy")["data"]["theirs"] == "kept"


def test_an_upgrade_that_an_outage_failed_gets_three_tries(
    workspace, hands, chart, proxy, kubeconfig
):
    def writes_settings(request):
        real = request.method == "PATCH" and "dryRun" not in request.path
        return real and "/configmaps/settings" in request.path

    workspace.write(backend(kubeconfig), careful())
    workspace.apply(expect=0)
    workspace.write(backend(kubeconfig), careful({"colour": "blue"}))
    with proxy.inject(Reply(503), when=writes_settings, nth=1):
        workspace.apply(expect=0)
    assert (hands.revisions()[1:], hands.settings()) == (["failed", "deployed"], {"colour": "blue"})

    workspace.write(backend(kubeconfig), careful({"colour": "green"}))
    with proxy.inject(
        Reply(503), when=lambda each: writes_settings(each) and b"green" in each.body
    ):
        entry = workspace.apply(expect=1)[SHOP]
    assert (entry["reason"], hands.settings()) == ("RolledBack", {"colour": "blue"})
    assert hands.revisions()[3:] == ["failed", "failed", "failed", "deployed"]
