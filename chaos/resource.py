"""One declared resource, and its manifest."""

from collections.abc import Mapping
from dataclasses import dataclass

from chaos.backends.access import RELEASES, ROOT, subject_of
from chaos.backends.releases import CHART
from chaos.backends.root import block
from testbed.command import document

ZONE_FILE = "estate.zone"
ZONE_BACKEND = "zone"
ZONE_NAME = "estate"
ROOT_FILE = "infra/main.tf"
ROOT_STATE = f"TerraformInstance/{ROOT}/state"
# In place of a file, for a resource that is made from an object of the cluster.
LIVE_SET, LIVE_SOURCE = "set", "source"
SOURCE_NAME = "edge"
_KINDS = {
    "ConfigMap": "KubernetesObject",
    "HelmRelease": "HelmRelease",
    "Role": "TerraformResource",
}


@dataclass(frozen=True)
class Resource:
    number: int
    """Stays through every edit."""
    label: str
    file: str
    backend: str
    name: str
    """Of the object; for a generated name, its prefix."""
    type: str
    values: tuple[str, ...] = ()
    lineage: str = ""
    """Set for a generated name, and new whenever a new object is due."""
    aliases: tuple[str, ...] = ()
    needs: int | None = None
    output: str = ""
    """The output of `needs` that stands in place of `values`. Without one, it only depends."""
    adopted: bool = False
    """Its object was there first, and must outlive it."""
    ailing: bool = False
    """A release that never becomes healthy."""

    @property
    def kind(self) -> str:
        return _KINDS.get(self.type, "DnsRecord")

    @property
    def address(self) -> str:
        if self.file == ZONE_FILE:
            return f"DnsRecord/{ZONE_NAME}/{ZONE_BACKEND}/{self.name}/{self.type}"
        if self.file == LIVE_SOURCE:
            return f"DnsRecord/{SOURCE_NAME}/{self.backend}/{self.name}/{self.type}"
        if self.file == ROOT_FILE:
            return f"TerraformInstance/{ROOT}/postgresql_role.{self.name}"
        return f"{self.kind}/{self.label}"

    @property
    def live(self) -> bool:
        return self.file in (LIVE_SET, LIVE_SOURCE)

    @property
    def subject(self) -> str:
        return subject_of(self.lineage or self.name, self.type)

    def zone_lines(self) -> list[str]:
        form = {"TXT": '"{}"', "CNAME": "{}."}.get(self.type, "{}")
        return [f"{self.name}. 60 IN {self.type} {form.format(value)}" for value in self.values]

    def hcl(self) -> str:
        settings = {"name": self.name, "connection_limit": self.values[0]}
        return block("postgresql_role", self.name, settings)

    def manifest(self, others: Mapping[int, "Resource"]) -> dict[str, object]:
        envelope: dict[str, object] = {"backend": self.backend, "aliases": self.aliases}
        values: tuple[object, ...] = self.values
        if self.needs is not None and self.output:
            source = {"resource": others[self.needs].address, "field": self.output}
            values = ({"fromOutput": source},)
        elif self.needs is not None:
            envelope["dependsOn"] = [others[self.needs].address]
        if self.type == "HelmRelease":
            envelope |= {"backend": "cluster", "lifecycle": {"protect": False, "deadline": "2s"}}
        if self.adopted and self.type == "Role":
            envelope["lifecycle"] = {"adopt": "always", "onRemove": "keep"}
        return document(self.kind, self.label, self._spec(values), **envelope)

    def _spec(self, values: tuple[object, ...]) -> dict[str, object]:
        if self.type == "HelmRelease":
            release = {"chart": CHART, "release": self.name, "namespace": RELEASES}
            chosen = {"value": values[0], **({"ailing": True} if self.ailing else {})}
            return {**release, "values": chosen, "onFailure": "rollback"}
        if self.type == "Role":
            config = {"name": self.name, "connection_limit": int(self.values[0])}
            return {"type": "postgresql_role", "config": config, "importId": self.name}
        if self.type == "ConfigMap":
            metadata = {"generateName" if self.lineage else "name": self.name}
            data = {"value": values[0], "lineage": self.lineage}
            body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
            return {"object": body}
        return {"name": self.name, "type": self.type, "values": values, "ttl": 60}
