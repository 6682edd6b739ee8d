"""`patches` and `omit` change what a chart renders, on each Helm alike."""

import re

import anyio
import pytest
import yaml

from reconciler.providers import BackendError
from reconciler.providers.kubernetes.charts.kustomize import patched
from tests.providers.kubernetes.objects import deployment, write_files
from tests.providers.kubernetes.releases.shop import SHOP, release, with_each_helm

LABEL = "- {op: add, path: /metadata/labels, value: {patched: 'yes'}}"
MERGE = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {size: '010'}}"


@with_each_helm
@pytest.mark.slow
def test_patches_and_omissions_come_and_go(declare, workspace, hands, kubelet):
    write_files(workspace.directory, {"merge.yaml": MERGE})
    patches = [{"target": {"kind": "Deployment"}, "patch": LABEL}, {"path": "../merge.yaml"}]
    omit = [{"kind": "PersistentVolumeClaim"}, {"kind": "ConfigMap", "field": "/data/colour"}]
    declare(release({"volume": True, "migration": "1"}, patches=patches, omit=omit))
    workspace.apply(expect=0)
    assert hands.get("deployments", "web")["metadata"]["labels"]["patched"] == "yes"
    assert (hands.settings(), hands.items("persistentvolumeclaims")) == ({"size": "010"}, {})
    assert "migrate:1" in str(kubelet.started)

    declare(release(patches=[patches[0], {"target": {"name": "wbe"}, "patch": LABEL}]))
    entry = workspace.plan(expect=1)[SHOP]
    assert re.search(r"main\.yaml:\d+", entry["message"]), entry
    assert "patches[1] matches nothing" in entry["message"]

    declare(release({"volume": True, "migration": "1"}))
    workspace.apply(expect=0)
    assert hands.settings() == {"colour": "red"}
    assert "patched" not in hands.get("deployments", "web")["metadata"]["labels"]


@pytest.mark.slow
def test_the_refusal_of_a_stray_or_repeated_field_names_the_way_on(
    declare, workspace, hands, chart
):
    env = [{"name": "MODE", "value": value} for value in ("first", "last")]
    odd = deployment("odd", {"env": env}, stray="key")
    write_files(chart, {"templates/odd.yaml": yaml.safe_dump(odd)})
    omit = []
    for _ in range(3):
        declare(release(omit=omit))
        entry = workspace.apply()[SHOP]
        if advice := re.search(r"`omit: (.*)`", entry["message"]):
            omit += yaml.safe_load(advice[1])
        else:
            break
    assert entry["status"] == "Synced", entry
    (container,) = hands.get("deployments", "odd")["spec"]["template"]["spec"]["containers"]
    assert container["env"][-1]["value"] == "last"


def test_a_patch_that_cannot_be_read_says_why(programs, tmp_path):
    patch = {"patch": "[{op: add, path: /x, value: y}]"}
    with pytest.raises(BackendError, match="unable to parse"):
        anyio.run(patched, MERGE.encode(), patch, tmp_path)
