from collections.abc import Mapping
from typing import ClassVar

from reconciler.providers import Fields
from reconciler.providers.vm.hypervisor import Hypervisor
from reconciler.providers.vm.provider import VmProvider
from reconciler.providers.vm.spec import KIND
from reconciler.providers.vm.vsphere.fields import VsphereConfig, VsphereVirtualMachine


class Vsphere(VmProvider):
    Config = VsphereConfig
    kinds: ClassVar[Mapping[str, type[Fields]]] = {KIND: VsphereVirtualMachine}
    extra = "vsphere"

    @classmethod
    def locators(cls, config: VsphereConfig) -> Mapping[str, str]:
        datacenter = (config.datacenter or "").strip("/")
        return {"": f"{config.url}#{datacenter}" if datacenter else config.url}

    def _load_hypervisor(self) -> Hypervisor:
        from reconciler.providers.vm.vsphere.datacenter import Datacenter

        return Datacenter(self.config, self.context)
