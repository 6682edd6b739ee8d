"""Virtual machines in one datacenter of a vCenter, or on one ESXi host."""

from reconciler.providers.vm.vsphere.provider import Vsphere

__all__ = ["Vsphere"]
