"""Virtual machines on one libvirt host."""

from reconciler.providers.vm.libvirt.provider import Libvirt

__all__ = ["Libvirt"]
