"""The Dockerfile, built on stand-ins for its bases."""

import time
from contextlib import closing
from pathlib import Path

import pytest

from testbed.buildah import CHECKOUT, Buildah
from testbed.command import Daemon, Workspace
from tests.production.zone import Zone, record

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


class Image:
    def __init__(self, buildah):
        self.buildah = buildah
        self.container = self.buildah.build()
        self.config = self.buildah.config(self.container)

    def arguments(self, command, *options):
        return ["run", "--isolation=chroot", *options, self.container, "--", *command]

    def run(self, command, *options):
        return self.buildah(*self.arguments(command, *options))


class Contained(Daemon):
    def __init__(self, image, workspace):
        super().__init__(workspace)
        self.image, self.listen = image, f"--env=RECONCILER_LISTEN=:{self.port}"

    def command(self):
        image = self.image
        manifests = f"--volume={self.workspace.manifests}:/etc/reconciler/manifests:ro"
        entry = [*image.config["Entrypoint"], *image.config["Cmd"]]
        token = "--env=RECONCILER_HTTP_TOKEN=token"
        return [*image.buildah.program, *image.arguments(entry, manifests, self.listen, token)]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    with closing(Buildah(tmp_path_factory.mktemp("image"))) as buildah:
        yield Image(buildah)


def test_its_entry_command_keeps_records_and_needs_little_to_be_writable(image, etcd, tmp_path):
    workspace, zone = Workspace(tmp_path), Zone(etcd)
    workspace.write(zone.backend(), record("web", "10.0.0.1"))
    health_check = image.config["Healthcheck"]["Test"][1:]
    began = time.time()
    assert "RECONCILER_LISTEN=:9440" in image.config["Env"]

    with Contained(image, workspace) as daemon:
        zone.wait_for("10.0.0.1")
        login = {"Authorization": "Bearer token"}
        assert "DnsRecord/web" in daemon.get("/", login).text
        assert daemon.get("/static/page.css", login).is_success
        image.run(health_check, daemon.listen)
        daemon.stop()
        assert not daemon.ready()

    with pytest.raises(RuntimeError, match="ConnectionRefusedError"):
        image.run(health_check, daemon.listen)
    root = Path(image.buildah("mount", image.container))
    stats = ((path.relative_to(root), path.lstat()) for path in root.rglob("*"))
    written = {path.parts[:3] for path, stat in stats if stat.st_uid and stat.st_mtime > began}
    assert {parts for parts in written if parts[0] != "tmp"} == {("var", "lib", "reconciler")}


def test_it_is_not_root_and_has_helm_kustomize_sops_tofu_and_the_vsphere_library(image):
    script = "id -u; helm template /example/chart; kustomize build /base; python -c 'import pyVim'"
    script += "; sops --version --disable-version-check; tofu version"
    volumes = (
        f"--volume={CHECKOUT}/examples/kubernetes:/example:ro",
        f"--volume={CHECKOUT}/deploy/kubernetes/base:/base:ro",
    )

    printed = image.run(["sh", "-ec", script], *volumes).splitlines()

    assert printed[0] == "10001"
    assert {"kind: Secret", "kind: Deployment"} <= set(printed)
    assert any(line.startswith("sops 3.") for line in printed)
    assert any(line.startswith("OpenTofu v1.") for line in printed)
