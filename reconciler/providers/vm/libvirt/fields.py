"""What manifests say of a libvirt backend and its VMs."""

from urllib.parse import urlsplit

from pydantic import field_validator

from reconciler.providers.vm.spec import HypervisorConfig, Reference, VirtualMachine


class LibvirtConfig(HypervisorConfig):
    uri: Reference

    @field_validator("uri")
    @classmethod
    def _explicit(cls, uri: str) -> str:
        """Given less, libvirt picks a host by itself, and not always the same one."""
        if "://" not in uri:
            raise ValueError("write a whole URI, such as qemu+ssh://user@host/system")
        if urlsplit(uri).password:
            raise ValueError("a password does not belong in the URI; use a key or a certificate")
        return uri.strip()


class LibvirtVirtualMachine(VirtualMachine):
    pool: Reference | None = None
