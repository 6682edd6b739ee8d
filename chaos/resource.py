"""One declared resource, and its manifest."""

from collections.abc import Mapping
from dataclasses import dataclass

from chaos.backends.access import subject_of
from testbed.command import document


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

    @property
    def kind(self) -> str:
        return "KubernetesObject" if self.type == "ConfigMap" else "DnsRecord"

    @property
    def address(self) -> str:
        return f"{self.kind}/{self.label}"

    @property
    def subject(self) -> str:
        return subject_of(self.lineage or self.name, self.type)

    def manifest(self, others: Mapping[int, "Resource"]) -> dict[str, object]:
        envelope: dict[str, object] = {"backend": self.backend, "aliases": self.aliases}
        values: tuple[object, ...] = self.values
        if self.needs is not None and self.output:
            source = {"resource": others[self.needs].address, "field": self.output}
            values = ({"fromOutput": source},)
        elif self.needs is not None:
            envelope["dependsOn"] = [others[self.needs].address]
        if self.type == "ConfigMap":
            metadata = {"generateName" if self.lineage else "name": self.name}
            data = {"value": values[0], "lineage": self.lineage}
            body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
            return document(self.kind, self.label, {"object": body}, **envelope)
        spec = {"name": self.name, "type": self.type, "values": values, "ttl": 60}
        return document(self.kind, self.label, spec, **envelope)
