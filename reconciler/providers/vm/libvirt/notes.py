"""What we keep in a domain's `<metadata>`, and how we know our own volumes."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, register_namespace

from reconciler.model.value import Value, replace
from reconciler.providers import Key, Mark
from reconciler.providers.vm.cloudinit import BLANK

NAMESPACE = "urn:reconciler:machine:1"
PREFIX = "reconciler"
register_namespace(PREFIX, NAMESPACE)


class Volume(Value):
    path: str
    size: int = 0
    backing: str = ""
    backing_format: str = ""

    @property
    def is_seed(self) -> bool:
        return self.path.endswith(".iso")


class Notes(Value):
    mark: Mark | None = None
    template: str | None = None
    cloud_init: str = ""
    pending: tuple[Volume, ...] = ()
    """Noted before they are made, so that no volume ever exists unrecorded."""
    renews_network: bool = False
    instance: str = ""
    given: tuple[str, ...] = ()

    @staticmethod
    def of(domain: Element) -> "Notes":
        element = domain.find(f"metadata/{{{NAMESPACE}}}machine")
        # A clone made by hand inherits the notes, so they name the domain they are meant for.
        if element is None or element.get("id") != domain.findtext("uuid"):
            return Notes()
        pending = tuple(
            Volume(
                each.attrib["path"],
                int(each.attrib["size"]),
                each.attrib["backing"],
                each.attrib["format"],
            )
            for each in element
        )
        return Notes(
            mark=Mark.find(element.get("mark", "")),
            template=element.get("template"),
            cloud_init=element.get("cloudInit", ""),
            pending=pending,
            renews_network="renewsNetwork" in element.attrib,
            instance=element.get("instance", ""),
            given=tuple(element.get("given", "").split()),
        )

    def memo(self) -> dict[str, str]:
        """What is true of the guest on its disks, and so outlives a domain that is undefined."""
        return {
            "blankSeed": "yes" if self.cloud_init == BLANK else "",
            "renewsNetwork": "yes" if self.renews_network else "",
            "instance": self.instance,
        }

    def recalling(self, memo: Mapping[str, str]) -> "Notes":
        return replace(
            self,
            cloud_init=BLANK if memo.get("blankSeed") else "",
            renews_network=bool(memo.get("renewsNetwork")),
            instance=memo.get("instance", ""),
        )

    def element(self, key: Key, namespace: str = "") -> Element:
        element = Element(f"{namespace}machine", id=key)
        if self.mark:
            element.set("mark", str(self.mark))
        if self.template is not None:
            element.set("template", self.template)
        if self.cloud_init:
            element.set("cloudInit", self.cloud_init)
        if self.renews_network:
            element.set("renewsNetwork", "yes")
        if self.instance:
            element.set("instance", self.instance)
        if self.given:
            element.set("given", " ".join(self.given))
        for each in self.pending:
            how = {"size": str(each.size), "backing": each.backing, "format": each.backing_format}
            SubElement(element, f"{namespace}pending", how, path=each.path)
        return element

    def write_into(self, domain: Element) -> None:
        metadata = domain.find("metadata")
        if metadata is None:
            metadata = SubElement(domain, "metadata")
        for old in metadata.findall(f"{{{NAMESPACE}}}machine"):
            metadata.remove(old)
        metadata.append(self.element(domain.findtext("uuid", ""), f"{{{NAMESPACE}}}"))


def disk_name(key: Key, index: int) -> str:
    return f"reconciler-{key}-{index}.qcow2"


def seed_name(key: Key) -> str:
    return f"reconciler-{key}-seed.iso"


def is_own_volume(key: Key, path: str) -> bool:
    return bool(re.search(rf"/reconciler-{re.escape(key)}-(\d+\.qcow2|seed\.iso)$", path))
