"""A release among other resources, and with credentials other than an admin's token."""

import json
import sys

import pytest
import yaml

from testbed.kubernetes import TENANT_TOKEN
from tests.providers.kubernetes.objects import (
    backend,
    config_map,
    declared,
    definition,
    thing,
    widget,
    write_chart,
    write_files,
)
from tests.providers.kubernetes.releases.shop import SHOP, release


@pytest.mark.slow
def test_a_namespace_an_operator_and_its_user_come_and_go_together(
    declare, workspace, cluster, unique
):
    home, loose = f"{unique}-home", {"protect": False}
    operator = write_chart(
        workspace.directory / "operator", own=yaml.safe_dump(widget(unique, "own", size=1))
    )
    write_files(operator, {"crds/kind.yaml": yaml.safe_dump(definition(unique))})
    write_chart(workspace.directory / "user", one=yaml.safe_dump(widget(unique, "one", size=1)))
    revision = {"fromOutput": {"resource": "HelmRelease/user", "field": "version"}}
    declare(
        declared("home", thing("v1", "Namespace", home), lifecycle=loose),
        release({}, loose, "operator", chart="../operator", namespace=home),
        release({}, loose, "user", chart="../user", namespace=home)
        | {"dependsOn": ["HelmRelease/operator"]},
        declared("about", config_map("about", version=revision)),
    )
    plan = workspace.plan()
    assert set(plan.actions.values()) == {"create"}, plan.text
    workspace.apply(expect=0)
    widgets = f"/apis/{widget(unique, 'one')['apiVersion']}/namespaces/{home}/widgets"
    assert cluster.items(widgets).keys() == {"own", "one"}
    about = cluster.get(f"/api/v1/namespaces/{unique}/configmaps/about")
    assert about["data"] == {"version": "1.2.3"}
    workspace.run("destroy", "-f", "manifests", "--yes", expect=0)
    assert cluster.get(f"/api/v1/namespaces/{home}") is None


def test_helm_acts_as_the_backends_user_and_on_its_cluster(
    declare, workspace, hands, cluster, namespace, tmp_path
):
    cluster.make_tenant(namespace)
    status = {"token": TENANT_TOKEN}
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    script = f"print({json.dumps(answer | {'status': status})!r})"
    plugin = {"command": sys.executable, "args": ["-c", script]}
    kubeconfig = cluster.write_kubeconfig(tmp_path / "tenant", user={"exec": plugin})
    workspace.env |= {"HELM_KUBEAPISERVER": "https://127.0.0.1:1", "HELM_DRIVER": "configmap"}
    workspace.write(backend(kubeconfig, namespace=namespace), release(createNamespace=True))
    assert workspace.apply(expect=0).statuses == {SHOP: "Synced"}
    assert hands.revisions() == ["deployed"]
