"""Steps that wait for each other's health, and upgrades, through the real command and daemon."""

import pytest

from testbed.command import document, eventually
from testbed.kubelet import fate_by_image
from tests.providers.kubernetes.objects import (
    config_map,
    declared,
    deployment,
    job,
    stateful_set,
    write_chart,
)

MIGRATE, WEB, RECORD = "KubernetesObject/migrate", "KubernetesObject/web", "DnsRecord/web"
WAIT = {"lifecycle": {"wait": True}}


class Shop:
    """A migration, then a Deployment, then a DNS record, all at one numbered release."""

    def __init__(self, declare, cluster, namespace, etcd, coredns):
        self._declare, self._cluster = declare, cluster
        self._namespace, self._etcd, self._coredns = namespace, etcd, coredns
        self._name = f"{namespace}.example.test"

    def release(self, number, migration=None, image=None):
        dns = {"provider": "coredns", "endpoints": [self._etcd.url], "zones": ["example.test"]}
        record = {"name": self._name, "type": "A", "values": [f"192.0.2.{number}"]}
        web = deployment("web", {"image": f"example.test/app:{image or number}"})
        self._declare(
            document("Backend", "dns", dns),
            declared("migrate", job("migrate", migration or number), **WAIT),
            declared("web", web, dependsOn=[MIGRATE], **WAIT),
            document("DnsRecord", "web", record, dependsOn=[WEB]),
        )

    def stands_at(self):
        """The tag of the Deployment's image, and the last number of the record's address."""
        web = self._cluster.get(f"/apis/apps/v1/namespaces/{self._namespace}/deployments/web")
        image = web["spec"]["template"]["spec"]["containers"][0]["image"] if web else ""
        address = "".join(self._coredns.resolve(self._name))
        return image.rpartition(":")[2], address.rpartition(".")[2]


@pytest.fixture
def shop(declare, cluster, namespace, etcd, coredns):
    return Shop(declare, cluster, namespace, etcd, coredns)


def test_each_step_waits_for_the_one_before_at_an_install_and_at_an_upgrade(
    workspace, shop, kubelet
):
    def progressing(address, message):
        def reached():
            entry = daemon.report()[address]
            assert (entry["status"], entry["health"]) == ("Synced", "Progressing")
            return message in entry["healthMessage"]

        eventually(reached, timeout=90, every=0.2)

    let_through = set()
    kubelet.fate = lambda pod: (
        "works" if pod["spec"]["containers"][0]["image"] in let_through else "hangs"
    )
    shop.release(1)
    with workspace.daemon("--interval", "1h") as daemon:
        for before, now in (("", "1"), ("1", "2")):
            shop.release(now)
            progressing(MIGRATE, "running")
            assert shop.stands_at() == (before, before)

            let_through.add(f"example.test/migrate:{now}")
            progressing(WEB, "Pods")
            assert shop.stands_at() == (now, before)

            let_through.add(f"example.test/app:{now}")
            daemon.wait_for("Synced", timeout=90)
            assert shop.stands_at() == (now, now)
        eventually(lambda: daemon.metric("resource_health", health="Healthy") == 2)


def test_a_failed_migration_stops_the_later_steps_and_says_why(workspace, shop, kubelet):
    shop.release(1)
    workspace.apply(expect=0)
    assert shop.stands_at() == ("1", "1")

    shop.release(2, migration="fails")
    report = workspace.apply("--yes", expect=1)
    assert (report[MIGRATE]["status"], report[MIGRATE]["health"]) == ("Synced", "Degraded")
    assert MIGRATE in report[WEB]["message"]
    assert "BackoffLimitExceeded" in report[WEB]["message"]
    assert report[RECORD]["status"] != "Synced"
    assert shop.stands_at() == ("1", "1")

    shop.release(2)
    workspace.apply("--yes", expect=0)
    assert shop.stands_at() == ("2", "2")


def test_apply_waits_on_request_and_a_bundle_has_its_worst_objects_health(
    workspace, declare, kubelet
):
    declare(document("KubernetesBundle", "app", {"files": "app"}))
    workspace.write(config_map("settings"), deployment("web"), file="app/all.yaml")
    kubelet.fate = lambda pod: "hangs"
    workspace.apply(expect=0)
    workspace.apply("--wait", "--timeout", "2s", expect=1)
    assert "Progressing" in workspace.run("explain", "KubernetesBundle/app", expect=0).stdout

    kubelet.fate = fate_by_image
    report = workspace.apply("--wait", expect=0).json
    assert sorted(entry["health"] for entry in report["resources"]) == ["", "Healthy"]


def test_a_job_that_is_cleaned_up_at_once_runs_once_for_each_spec(
    workspace, declare, cluster, namespace, kubelet
):
    for runs, tag in ((1, "1"), (1, "1"), (2, "2")):
        migrate = declared("migrate", job("migrate", tag, ttlSecondsAfterFinished=0), **WAIT)
        declare(migrate, declared("settings", config_map("settings")))
        assert workspace.apply(expect=0)[MIGRATE]["health"] == "Healthy"
        eventually(lambda: not cluster.items(f"/apis/batch/v1/namespaces/{namespace}/jobs"))
        assert len(kubelet.started) == runs

    declare(declared("settings", config_map("settings")))
    assert workspace.apply()[MIGRATE]["reason"] == "ConfirmationRequired"
    declare(migrate, declared("settings", config_map("settings")))
    workspace.apply(expect=0)

    workspace.database = f"sqlite:///{workspace.directory}/new.db"
    assert workspace.apply()[MIGRATE]["reason"] == "StateLost"
    workspace.run("import", "-f", "manifests", MIGRATE, f"Job.batch/{namespace}/migrate", expect=0)
    assert workspace.apply(expect=0)[MIGRATE]["health"] == "Healthy"
    assert len(kubelet.started) == 2
    workspace.run("destroy", "-f", "manifests", "--yes", expect=0)
    assert workspace.status().statuses == {}


def test_the_daemon_changes_a_claim_template_and_no_pod_restarts(
    workspace, declare, cluster, namespace, kubelet
):
    def healthy_at(size):
        live = cluster.get(f"/apis/apps/v1/namespaces/{namespace}/statefulsets/db")
        entry = daemon.wait_for("Synced")["KubernetesObject/db"]
        assert (entry["health"], entry["outputs"]["uid"]) == (
            "Healthy",
            live and live["metadata"]["uid"],
        )
        return size in str(live["spec"]["volumeClaimTemplates"])

    declare(declared("db", stateful_set("db")))
    with workspace.daemon("--interval", "1h") as daemon:
        eventually(lambda: healthy_at("8Gi"), timeout=90, every=0.2)
        declare(declared("db", stateful_set("db", "16Gi")))
        eventually(lambda: healthy_at("16Gi"), timeout=90, every=0.2)

        declare(declared("db", stateful_set("db", "16Gi", serviceName="other")))
        held = daemon.wait_for("Held")["KubernetesObject/db"]
    assert "all of its Pods" in held["message"]
    (pod,) = cluster.items(f"/api/v1/namespaces/{namespace}/pods").values()
    assert list(kubelet.started) == [pod["metadata"]["uid"]]


@pytest.mark.usefixtures("programs")
def test_a_bundles_diff_masks_its_secret_value_and_nothing_else(workspace, declare):
    template = """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: app}
        data: {colour: {{ .Values.colour }}, login: {{ printf "me:%s" .Values.pin | b64enc }}}
    """
    write_chart(workspace.manifests / "chart", settings=template)

    def write(colour, pin):
        workspace.env["PIN"] = pin
        helm = {"chart": "chart", "values": {"colour": colour, "pin": {"fromEnv": "PIN"}}}
        declare(document("KubernetesBundle", "app", {"helm": helm}))

    write("red", "a1")
    workspace.apply(expect=0)
    write("blue", "b2")
    (entry,) = workspace.plan(expect=3).json["resources"]
    assert entry["diff"] == [
        {"path": "data/colour", "live": "red", "desired": "blue"},
        {"path": "data/login", "live": "(secret)", "desired": "(secret)"},
    ]


def test_a_manual_edit_is_named_until_the_manifest_asks_to_revert_it(
    workspace, declare, cluster, namespace, harness
):
    declare(declared("app", config_map("app", a="1")))
    workspace.apply(expect=0)
    cluster.kubectl("label", "-n", namespace, "configmap/app", "debug=yes")
    assert "metadata/labels/debug" in workspace.run("plan", "-f", "manifests", expect=0).stdout
    workspace.apply(expect=0)
    assert "metadata/labels/debug" in workspace.run("explain", "KubernetesObject/app").stdout

    declare(declared("app", config_map("app", a="1"), lifecycle={"manualEdits": "revert"}))
    workspace.apply(expect=0)
    assert "debug" not in cluster.get(f"{harness.path}/app")["metadata"]["labels"]
