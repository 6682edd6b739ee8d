"""Charts from private repositories and registries, version ranges, and dependencies."""

import subprocess
import threading
from base64 import b64encode
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from testbed.registry import PASSWORD, USERNAME, Registry
from tests.providers.kubernetes.objects import write_files
from tests.providers.kubernetes.releases.shop import SHOP, release, without_helm, write_shop

LOGIN = {"username": USERNAME, "password": {"fromEnv": "CHARTS_PASSWORD"}}


def helm(*args):
    subprocess.run(["helm", *map(str, args)], check=True, capture_output=True)


class Private(SimpleHTTPRequestHandler):
    def do_GET(self):
        login = b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
        if self.server.down:
            self.send_error(503)
        elif self.headers["Authorization"] == f"Basic {login}":
            super().do_GET()
        else:
            self.send_error(401)

    def log_message(self, *args):
        pass


@pytest.fixture
def repository(tmp_path, programs, workspace):
    served = tmp_path / "served"
    workspace.env["CHARTS_PASSWORD"] = PASSWORD

    def publish(version):
        helm("package", write_shop(tmp_path / "source", version), "-d", served)
        helm("repo", "index", served)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Private, directory=served)) as server:
        server.url, server.down = f"http://127.0.0.1:{server.server_port}", False
        server.publish = publish
        publish("1.0.0")
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_a_range_stays_where_it_is_and_an_outage_changes_nothing(
    declare, workspace, hands, repository
):
    remote = partial(release, chart="shop", repo=repository.url, **LOGIN)
    declare(remote(version=">=1.0.0"))
    assert workspace.apply(expect=0)[SHOP]["outputs"]["version"] == "1.0.0"
    repository.publish("2.0.0")
    declare(remote({"colour": "blue"}, version=">=1.0.0"))
    workspace.apply(expect=0)
    assert (hands.listed(), hands.settings()) == ({"shop": "shop-1.0.0"}, {"colour": "blue"})

    repository.down = True
    without_helm(workspace)
    plan = workspace.plan(expect=0)
    assert plan.statuses == {SHOP: "Synced"}
    assert "write `version: 1.0.0`" in str(plan.json["backends"][0]["warnings"])
    del workspace.env["PATH"]
    declare(remote(version="^2"))
    assert workspace.apply("--yes", expect=4).statuses == {SHOP: "Unknown"}
    repository.down = False
    workspace.apply(expect=0)
    assert (hands.listed(), hands.settings()) == ({"shop": "shop-2.0.0"}, {"colour": "red"})
    declare(remote(version="3.0.0"))
    assert workspace.plan()[SHOP]["reason"] == "ChartNotFound"


def test_a_release_that_flux_took_from_a_registry_is_adopted(
    declare, workspace, hands, repository, tmp_path
):
    hands.helm("install", "shop", write_shop(tmp_path / "flux", "1.0.0+0123456789ab"))
    declare(release(chart="shop", repo=repository.url, version="1.0.0", **LOGIN))
    assert workspace.apply(expect=0).actions == {SHOP: "adopt"}
    assert hands.revisions() == ["deployed"]


def test_dependencies_are_fetched_without_touching_the_chart(declare, workspace, hands, repository):
    helm("repo", "add", "ours", repository.url, "--username", USERNAME, "--password", PASSWORD)
    files = {
        "app/Chart.yaml": f"""
            apiVersion: v2
            name: app
            version: 1.0.0
            dependencies:
              - {{name: shop, version: 1.0.0, repository: "{repository.url}"}}
              - {{name: common, version: 1.0.0, repository: "file://../common"}}
        """,
        "common/Chart.yaml": "{apiVersion: v2, name: common, version: 1.0.0}",
        "common/templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: common}}",
    }
    write_files(workspace.directory, files)
    declare(release({"shop": {"colour": "blue"}}, chart="../app"))
    workspace.apply(expect=0)
    assert hands.settings() == {"colour": "blue"} and hands.get("configmaps", "common")
    assert [path.name for path in (workspace.directory / "app").iterdir()] == ["Chart.yaml"]
    renamed = files["common/templates/a.yaml"].replace("common", "renamed")
    write_files(workspace.directory, {"common/templates/a.yaml": renamed})
    assert workspace.plan().actions == {SHOP: "update"}


def test_a_chart_comes_from_a_private_registry(declare, workspace, hands, chart):
    workspace.env["CHARTS_PASSWORD"] = PASSWORD
    with Registry() as registry:
        url, login = (
            f"oci://{registry.host}/charts",
            ["--username", USERNAME, "--password", PASSWORD],
        )
        helm("package", chart, "-d", chart.parent)
        helm("push", chart.parent / "shop-1.0.0.tgz", url, "--plain-http", *login)
        declare(release(chart=f"{url}/shop", version="1.0.0", plainHttp=True, **LOGIN))
        workspace.apply(expect=0)
    assert hands.listed() == {"shop": "shop-1.0.0"}
