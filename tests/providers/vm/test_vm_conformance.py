import pytest

from reconciler.conformance import (
    ConditionalWrites,
    Discovery,
    GeneratedIds,
    HttpFaults,
    HttpProxy,
    ProviderSuite,
    Proxy,
    Refusals,
    Watching,
    WireFaults,
)
from testbed.vcsim import Vcsim
from tests.providers.vm.harnesses import LibvirtHarness, VsphereHarness


class VmSuite(ProviderSuite, ConditionalWrites, Refusals, Watching, Discovery, GeneratedIds):
    pass


class TestVsphere(VmSuite, HttpFaults):
    @pytest.fixture
    def harness(self):
        with Vcsim(empty=True) as vcsim, HttpProxy(vcsim.url) as proxy:
            yield VsphereHarness(vcsim, proxy)


class TestLibvirt(VmSuite, WireFaults):
    @pytest.fixture
    def harness(self, libvirtd):
        with Proxy("127.0.0.1", libvirtd.port) as proxy:
            yield LibvirtHarness(libvirtd, proxy)
