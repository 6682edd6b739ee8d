from collections.abc import Mapping
from typing import ClassVar
from urllib.parse import parse_qs, urlsplit

from reconciler.providers import Fields
from reconciler.providers.vm.hypervisor import Hypervisor
from reconciler.providers.vm.libvirt.fields import LibvirtConfig, LibvirtVirtualMachine
from reconciler.providers.vm.provider import VmProvider
from reconciler.providers.vm.spec import KIND


class Libvirt(VmProvider):
    Config = LibvirtConfig
    kinds: ClassVar[Mapping[str, type[Fields]]] = {KIND: LibvirtVirtualMachine}
    extra = "libvirt"

    @classmethod
    def locators(cls, config: LibvirtConfig) -> Mapping[str, str]:
        """The transport and the key files say how to get there, not where it is."""
        uri = urlsplit(config.uri)
        host = uri.netloc if uri.path == "/session" else uri.netloc.rpartition("@")[2]
        place = f"{uri.scheme.partition('+')[0]}://{host}{uri.path}"
        sockets = parse_qs(uri.query).get("socket")
        return {"": f"{place}?socket={sockets[0]}" if sockets else place}

    def _load_hypervisor(self) -> Hypervisor:
        from reconciler.providers.vm.libvirt.host import Host

        return Host(self.config, self.context)
