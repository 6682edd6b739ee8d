"""What manifests say of a vSphere backend and its VMs."""

from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator

from reconciler.providers import Fields, ManifestPath
from reconciler.providers.vm.size import MIB
from reconciler.providers.vm.spec import HypervisorConfig, Reference, VirtualMachine


class VsphereTls(Fields):
    ca: ManifestPath | None = None
    insecure: bool = False


class VsphereConfig(HypervisorConfig):
    url: str
    username: str
    password: SecretStr
    datacenter: Reference | None = None
    tls: VsphereTls = VsphereTls()

    @field_validator("url")
    @classmethod
    def _endpoint(cls, written: str) -> str:
        url = urlsplit(written.strip() if "://" in written else f"https://{written.strip()}")
        if url.username or url.password:
            raise ValueError("give the credentials as username and password, not in the URL")
        if url.scheme not in ("https", "http") or not url.hostname or url.port == 0:
            raise ValueError("write it as https://vcenter.example.com")
        host = url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80")
        return f"{url.scheme}://{host}{url.path.rstrip('/') or '/sdk'}"


class VsphereVirtualMachine(VirtualMachine):
    folder: Reference | None = None
    resource_pool: Reference | None = None
    datastore: Reference | None = None
    guest_id: Reference | None = None

    @field_validator("memory")
    @classmethod
    def _in_steps(cls, memory: int | None) -> int | None:
        if memory and memory % (4 * MIB):
            raise ValueError("vSphere takes memory in steps of 4Mi")
        return memory
