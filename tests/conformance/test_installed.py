"""The product and the example provider as users get them: built, and installed elsewhere."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from testbed.command import Workspace, document

CHECKOUT = Path(__file__).parents[2]
EXAMPLE = CHECKOUT / "examples" / "provider"


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """The `bin` of a new environment, which borrows our libraries and so needs no network."""
    root = tmp_path_factory.mktemp("installed")
    venv.create(root, symlinks=True)
    pip = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index"]
    build = ["wheel", "--no-build-isolation", "-w", root, CHECKOUT, EXAMPLE]
    subprocess.run([*pip, *build, *offline], check=True)
    install = ["--python", root / "bin/python", "install", "--no-compile", *root.glob("*.whl")]
    subprocess.run([*pip, *install, *offline], check=True)
    # Python reads no `.pth` file there, so the editable checkout stays out of reach.
    (packages,) = root.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return root / "bin"


@pytest.fixture
def workspace(tmp_path, installation):
    return Workspace(tmp_path, env={"PYTHONPATH": ""}, program=[installation / "reconciler"])


def test_the_wheel_migrates_a_database_and_applies_a_record(workspace, installation, etcd, coredns):
    python = Workspace(workspace.directory, env=workspace.env, program=[installation / "python"])
    location = python.run("-c", "import reconciler; print(reconciler.__file__)", expect=0).stdout
    assert Path(location).is_relative_to(installation.parent)
    backend = {"provider": "coredns", "endpoints": [etcd.url], "zones": ["skydns.local"]}
    record = {"name": "wheel.skydns.local", "type": "A", "values": ["10.1.2.3"]}
    workspace.write(document("Backend", "dns", backend), document("DnsRecord", "wheel", record))
    assert workspace.apply(expect=0).statuses == {"DnsRecord/wheel": "Synced"}
    assert coredns.resolve("wheel.skydns.local") == ["10.1.2.3"]


def test_a_provider_from_another_package_is_driven_by_the_command(workspace):
    shutil.copytree(EXAMPLE / "manifests", workspace.manifests, dirs_exist_ok=True)
    note = workspace.directory / "notes" / "greeting.json"
    assert workspace.apply(expect=4).statuses == {"Note/greeting": "Unknown"}

    note.parent.mkdir()
    assert workspace.apply(expect=0).actions == {"Note/greeting": "create"}
    note.write_text(note.read_text().replace("Hello", "Goodbye"))
    assert workspace.apply(expect=0).actions == {"Note/greeting": "update"}
    assert json.loads(note.read_text())["text"] == "Hello, world"

    workspace.run("destroy", "-f", "manifests", "--yes", expect=0)
    assert not list(note.parent.iterdir())
