import pytest

from reconciler.conformance import (
    ConditionalWrites,
    Discovery,
    GeneratedIds,
    HttpFaults,
    ProviderSuite,
    Refusals,
    Watching,
)
from tests.providers.kubernetes.harness import GeneratedConfigMaps


class TestFixedNames(ProviderSuite, ConditionalWrites, Refusals, Watching, Discovery, HttpFaults):
    pass


class TestGeneratedNames(ProviderSuite, GeneratedIds, Watching, Discovery):
    @pytest.fixture
    def harness(self, cluster, namespace, tmp_path):
        kubeconfig = cluster.write_kubeconfig(tmp_path / "kubeconfig", namespace=namespace)
        return GeneratedConfigMaps(cluster, None, namespace, kubeconfig)
