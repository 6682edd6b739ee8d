"""Records that follow a namespace's Ingresses, by a `DnsSource` or by a `ResourceSet`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mistakes.files import Files
from mistakes.objects import Key, Wanted
from mistakes.part import Draft, Edit, Ground, ordinary
from mistakes.parts.records import address, record
from mistakes.parts.text import RepairedPart
from mistakes.places.cluster import BACKEND
from mistakes.places.dns import DnsPlace, dns_backend, zones_of
from testbed.command import document

_API, _TARGET = "networking.k8s.io/v1", "external-dns.alpha.kubernetes.io/target"
_LABEL = "tier"
_SELECTOR = f"{_LABEL}=web"


class _Follower(RepairedPart):
    texts = ("follower.yaml",)
    hosts = 14

    def __init__(self, tag: str, ground: Ground) -> None:
        super().__init__(tag, ground)
        self._zone, self._other_zone = zones_of(tag, ground.site)
        self._backend, self._file = f"{tag}-etcd", f"{tag}/follower.yaml"
        self._namespace = ground.lab.api.make_namespace(f"{ground.site}-{tag}")
        self._path = f"/apis/{_API}/namespaces/{self._namespace}/ingresses"
        self._targets: dict[str, str] = {}
        self.places.append(DnsPlace(ground.lab, self._backend, "etcd", self._zone))

    def begin(self, draft: Draft) -> None:
        zones = (self._zone, self._other_zone)
        backend = dns_backend(self.ground.lab, self._backend, "etcd", *zones)
        draft.files.put(f"{self.tag}/backend.yaml", backend)
        draft.files.put(self._file, self._manifest())
        for name in (f"i{number}" for number in range(self.hosts)):
            self._targets[name] = address(draft.random)
            notes = {"labels": {_LABEL: "web"}, "annotations": {_TARGET: self._targets[name]}}
            spec = {"rules": [{"host": f"{name}.{self._zone}"}]}
            self.ground.lab.api.create(
                self._path, {"metadata": {"name": name, **notes}, "spec": spec}
            )

    def declares(self, manifest: Any, files: Files) -> Iterator[tuple[str, Wanted]]:
        """One that no longer finds the Ingresses declares nothing, so no record may be Synced."""
        if self.tag not in manifest["name"] or not self._finds_all(manifest | {"name": self.tag}):
            return
        for name, target in self._targets.items():
            key = Key(self._backend, f"{name}.{self._zone}/A")
            yield self._address(manifest["name"], name, key), Wanted({key: (target,)})

    @Edit("the selector of a live input is mistyped")
    def mistype_selector(self, draft: Draft) -> None:
        with self._spoiling(draft) as query:
            query["selector"] += "s"

    @Edit("the follower of a live input is deleted")
    def delete_manifest(self, draft: Draft) -> None:
        del draft.files[self._file]
        draft.spare_all()

    @Edit("the follower of a live input is renamed", harmless=True)
    def rename(self, draft: Draft) -> None:
        with draft.files.editing(self._file) as (manifest,):
            manifest["name"] += "x"

    @ordinary("an Ingress gets another address")
    def retarget(self, draft: Draft) -> None:
        name, target = draft.random.choice(sorted(self._targets)), address(draft.random)

        def patch() -> None:
            notes = {"metadata": {"annotations": {_TARGET: target}}}
            self.ground.lab.api.patch(f"{self._path}/{name}", notes)
            self._targets[name] = target

        draft.by_hand.append(patch)

    @contextmanager
    def _spoiling(self, draft: Draft) -> Iterator[Any]:
        """Give the fields that choose the objects, for an edit that must delete no record."""
        with draft.files.editing(self._file) as (manifest,):
            yield manifest["spec"].get("forEach", {}).get("objects", manifest["spec"])
        draft.spare_all()

    def _finds_all(self, manifest: Any) -> bool:
        return bool(manifest == self._manifest())

    def _manifest(self) -> dict[str, Any]:
        raise NotImplementedError

    def _address(self, follower: str, ingress: str, key: Key) -> str:
        raise NotImplementedError


class Source(_Follower):
    @Edit("a DnsSource's namespace or class is mistyped")
    def mistype_place(self, draft: Draft) -> None:
        with self._spoiling(draft) as spec:
            spec |= draft.random.choice(({"namespaces": ["nowhere"]}, {"ingressClass": "ngnix"}))

    @Edit("a DnsSource names another zone")
    def mistype_zone(self, draft: Draft) -> None:
        with self._spoiling(draft) as spec:
            spec["zone"] = self._other_zone

    def _finds_all(self, manifest: Any) -> bool:
        """A cut can drop a filter, or leave the label's name alone. Neither leaves one out."""
        sound, spec = self._manifest()["spec"], manifest["spec"]
        filters = {name: sound[name] for name in ("namespaces", "kinds", "selector")}
        narrowing = {name: spec[name] for name in spec if spec[name] not in ("", _LABEL)}
        return super()._finds_all(manifest | {"spec": filters | narrowing})

    def _manifest(self) -> dict[str, Any]:
        spec = {"from": [BACKEND], "zone": self._zone, "namespaces": [self._namespace]}
        spec |= {"kinds": ["Ingress"], "selector": _SELECTOR}
        return document("DnsSource", self.tag, spec, backend=self._backend)

    def _address(self, follower: str, ingress: str, key: Key) -> str:
        return f"DnsRecord/{follower}/{key.backend}/{key.id}"


class LiveSet(_Follower):
    hosts = 4
    """Too few for a mass delete, whose guard would hide the lack of any other."""

    @Edit("the namespace or kind of a live input is mistyped")
    def mistype_place(self, draft: Draft) -> None:
        with self._spoiling(draft) as query:
            query[draft.random.choice(("namespace", "kind"))] += "s"

    @Edit("a field of a live item is mistyped")
    def mistype_field(self, draft: Draft) -> None:
        draft.files[self._file] = draft.files[self._file].replace(".rules[", ".rule[")
        draft.spare_all()

    @Edit("the follower of a live input is deleted")
    def delete_manifest(self, draft: Draft) -> None:
        """So few records go unasked, as they would if they were written out."""
        del draft.files[self._file]

    def _manifest(self) -> dict[str, Any]:
        query = {"backend": BACKEND, "apiVersion": _API, "kind": "Ingress"}
        query |= {"namespace": self._namespace, "selector": _SELECTOR}
        target = f"${{each.metadata.annotations['{_TARGET}']}}"
        name = f"{self.tag}-${{each.metadata.name}}"
        member = record(name, self._backend, "${each.spec.rules[0].host}", target)
        spec = {"forEach": {"objects": query}, "resources": [member]}
        return document("ResourceSet", self.tag, spec)

    def _address(self, follower: str, ingress: str, key: Key) -> str:
        return f"DnsRecord/{self.tag}-{ingress}"
