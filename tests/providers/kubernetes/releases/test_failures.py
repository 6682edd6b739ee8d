"""Hooks that fail, runs that are killed, and other people's Helm."""

from base64 import b64encode

import pytest

from reconciler.conformance.faults import Hold
from testbed.command import eventually
from tests.providers.kubernetes.objects import backend
from tests.providers.kubernetes.releases.shop import SHOP, release


def test_a_failed_hook_is_the_cause_and_an_install_stays_an_install(
    declare, workspace, hands, kubelet
):
    declare(release({"migration": "fails", "when": "post-install"}))
    entry = workspace.apply(expect=1)[SHOP]
    assert (entry["status"], entry["reason"]) == ("Failed", "InstallFailed")
    assert "Job/migrate" in entry["message"] and "migrate exited with 1" in entry["message"]
    password = hands.secret()["password"]
    declare(release({"migration": "2", "when": "post-install"}))
    workspace.apply(expect=0)
    images = {pod["spec"]["containers"][0]["image"] for pod in kubelet.started.values()}
    assert "migrate:2" in images
    assert (hands.revisions()[-1], hands.secret()["password"]) == ("deployed", password)


SLIP = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: slip, annotations: {NOTE}}
data: {{ printf "user:%s" .Values.token | b64enc }}
"""


@pytest.mark.parametrize("note", ["", "helm.sh/hook: pre-upgrade"])
def test_an_old_failure_does_not_quote_what_an_old_template_made_of_a_secret(
    note, declare, workspace, chart, hands, kubelet
):
    workspace.env["TOKEN"] = token = "correct-horse"
    declare(release({"token": {"fromEnv": "TOKEN"}}))
    workspace.apply(expect=0)
    (slip := chart / "templates/slip.yaml").write_text(SLIP.replace("NOTE", note))
    failed = workspace.apply(expect=1)[SHOP]
    assert hands.revisions()[-1] == "failed"
    slip.unlink()
    planned = workspace.plan()[SHOP]
    workspace.env["TOKEN"] = "battery-staple"
    rotated = workspace.plan()[SHOP]
    declare(release())
    for entry in (failed, planned, rotated, workspace.plan()[SHOP]):
        assert "expected map" in str(entry)
        assert b64encode(f"user:{token}".encode()).decode() not in str(entry)


def creates_record(request):
    return request.method == "POST" and b"helm.sh/release.v1" in request.body


@pytest.mark.parametrize("action", ["Install", "Upgrade"])
@pytest.mark.slow
def test_a_record_that_lands_after_helm_gave_up_is_still_removed(
    action, declare, workspace, hands, proxy, kubeconfig, kubelet
):
    through_proxy, unprotected = backend(kubeconfig), {"protect": False}
    if action == "Upgrade":
        workspace.write(through_proxy, release({}, unprotected))
        workspace.apply(expect=0)
    workspace.write(through_proxy, release({"colour": "blue"}, unprotected))
    with proxy.inject(Hold(), when=creates_record) as held:
        entry = workspace.apply(expect=1)[SHOP]
        assert (entry["status"], entry["reason"]) == ("Failed", f"{action}Failed")
        workspace.write(through_proxy)
        workspace.apply("--yes", expect=0)
        assert hands.revisions() == []
        held.deliver()
    assert hands.revisions() == [f"pending-{action.lower()}"]
    workspace.apply("--yes", expect=0)
    assert hands.revisions() == []


def test_a_kept_release_is_not_left_in_the_middle_of_our_upgrade(
    declare, workspace, hands, proxy, kubeconfig, kubelet, chart
):
    through_proxy, kept = backend(kubeconfig), {"onRemove": "keep"}
    workspace.write(through_proxy, release({}, kept))
    workspace.apply(expect=0)
    workspace.write(through_proxy, release({"colour": "blue"}, kept))
    with proxy.inject(Hold(), when=creates_record) as held:
        workspace.apply(expect=1)
        held.deliver()
    workspace.write(through_proxy)
    workspace.apply("--yes", expect=0)
    assert hands.revisions() == ["deployed", "failed"]
    hands.helm("upgrade", "shop", chart, "--set=colour=green")
    assert hands.settings() == {"colour": "green"}


def test_an_upgrade_that_was_killed_is_finished_by_the_next_run(declare, workspace, hands, kubelet):
    declare(release())
    workspace.apply(expect=0)
    before = hands.get("deployments", "web")["metadata"]["uid"]
    declare(release({"migration": "hangs", "colour": "blue"}))
    with workspace.popen("apply", "-f", "manifests") as process:
        eventually(lambda: hands.items("jobs"), timeout=120)
        process.kill()
    kubelet.fate = lambda pod: "works"
    # The lease takes seconds to lapse. A Helm that had survived would finish meanwhile.
    workspace.apply(expect=0)
    assert hands.revisions() == ["superseded", "failed", "deployed"]
    assert hands.settings() == {"colour": "blue"}
    assert hands.get("deployments", "web")["metadata"]["uid"] == before


def test_another_upgrade_is_waited_for(declare, workspace, hands, kubelet, chart):
    declare(release())
    workspace.apply(expect=0)
    with hands.start("upgrade", "shop", chart, "--set=migration=hangs,colour=blue") as theirs:
        try:
            eventually(lambda: hands.items("jobs"), timeout=120)
            ours = workspace.popen("apply", "-f", "manifests", "-o", "json")
            eventually(lambda: "somebody else" in workspace.status()[SHOP]["message"], every=0.5)
            assert hands.revisions() == ["deployed", "pending-upgrade"]
        finally:
            kubelet.fate = lambda pod: "works"
        assert workspace.finish(ours).code == 0
    assert theirs.returncode == 0
    assert hands.revisions() == ["superseded", "superseded", "deployed"]
    assert hands.settings() == {"colour": "red"}
