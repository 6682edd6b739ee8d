import subprocess
import sys

import pytest
from pydantic import ValidationError

from reconciler.providers.vm.libvirt import Libvirt
from reconciler.providers.vm.vsphere import Vsphere


def fields(provider=Vsphere, **spec):
    model = provider.kinds["VirtualMachine"].model_validate({"name": "web", **spec})
    return provider.declare(None, model)[0].fields


@pytest.mark.parametrize("written", ["2Gi", "2048Mi", "2G", "2GB", "2 GiB", "2gi", "2.0Gi"])
def test_every_spelling_of_a_size_is_the_same_spec(written):
    assert fields(memory=written)["memory"] == "2Gi"


def test_a_network_may_be_just_its_name_and_a_mac_has_one_spelling():
    assert fields(networks=["lan", {"name": "dmz", "mac": "52-54-00-AA-BB-CC"}])["networks"] == [
        {"name": "lan"},
        {"name": "dmz", "mac": "52:54:00:aa:bb:cc"},
    ]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"memory": "512"}, "with a unit"),
        ({"memory": "0Mi"}, "from 1Mi"),
        ({"memory": "1.5Mi"}, "whole number"),
        ({"memory": "510Mi"}, "steps of 4Mi"),
        ({"disks": [{"size": "99999Ti"}]}, "to 1024Ti"),
        ({"cpus": "0"}, "greater than or equal to 1"),
        ({"name": "a/b"}, "cannot hold /"),
        ({"power": "on"}, "'running' or 'stopped'"),
        ({"networks": [{"name": "lan", "mac": "01:00:00:00:00:01"}]}, "unicast"),
        ({"pool": "default"}, "Extra inputs"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(spec, cause):
    with pytest.raises(ValidationError, match=cause):
        fields(**spec)


def test_cloud_init_is_secret():
    spec = {"name": "web", "cloudInit": {"userData": "password: hunter2"}}
    (target,) = Libvirt.declare(None, Libvirt.kinds["VirtualMachine"].model_validate(spec))
    assert target.secret_fields == ("/cloudInit",)
    assert "hunter2" not in repr((target.body, target.memo))


def locator(provider, **config):
    return provider.locators(provider.Config.model_validate(config))[""]


@pytest.mark.parametrize("url", ["vc.test", "https://VC.test/", "https://vc.test:443/sdk"])
def test_every_spelling_of_a_vcenter_is_one_place(url):
    assert locator(Vsphere, url=url, username="u", password="p") == "https://vc.test/sdk"


def test_a_new_way_to_reach_a_libvirt_host_is_the_same_place():
    by_ssh = locator(Libvirt, uri="qemu+ssh://ops@kvm.test/system?keyfile=/keys/new")
    assert by_ssh == locator(Libvirt, uri="qemu+tls://kvm.test/system") == "qemu://kvm.test/system"


def test_a_password_in_an_address_is_refused():
    with pytest.raises(ValidationError, match="not in the URL"):
        locator(Vsphere, url="https://u:p@vc.test", username="u", password="p")
    with pytest.raises(ValidationError, match="does not belong in the URI"):
        locator(Libvirt, uri="qemu+ssh://u:p@kvm.test/system")


def test_without_the_vendors_libraries_specs_load_and_the_install_command_is_named():
    script = """
import sys
sys.modules.update(pyVmomi=None, libvirt=None)
from reconciler.providers import BackendError, Context
from reconciler.providers.vm.libvirt import Libvirt
from reconciler.providers.vm.vsphere import Vsphere
for provider, config in (
    (Libvirt, {"uri": "qemu://kvm.test/system"}),
    (Vsphere, {"url": "vc.test", "username": "u", "password": "p"}),
):
    provider.kinds["VirtualMachine"].model_json_schema()
    try:
        provider(provider.Config.model_validate(config), Context("me"))
    except BackendError as error:
        print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "pip install '.[libvirt]'" in said
    assert "pip install '.[vsphere]'" in said
