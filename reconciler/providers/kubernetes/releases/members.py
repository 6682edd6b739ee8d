"""The objects that a manifest lists, as Helm sends them, and who claims the live ones."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TypeAlias

from anyio import to_thread

from reconciler.model.pointer import lookup
from reconciler.providers import BackendError, Key, Present, Probe, Unknown
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.api import Api
from reconciler.providers.kubernetes.client.catalog import Catalog
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.objects.applier import Applier
from reconciler.providers.kubernetes.objects.desired import Home, defined_by, in_namespace
from reconciler.providers.kubernetes.objects.marks import (
    HELM_NAME,
    HELM_NAMESPACE,
    LET_GO,
    manager_of,
)
from reconciler.providers.kubernetes.objects.observer import Collected, Observer, Seen, collect
from reconciler.providers.kubernetes.objects.records import RELEASE, Contents, bodies_in

Objects: TypeAlias = dict[Key, Object]

MANAGED = "app.kubernetes.io/managed-by=Helm"
NOT_SERVED = "KindNotServed"
# On an object of a chart's `crds/` that we have written: the key of its release.
CRD_OF = "reconciler/release"
POLICY = "/metadata/annotations/helm.sh~1resource-policy"
_FLUX_NAME = "helm.toolkit.fluxcd.io/name"
_FLUX_NAMESPACE = "helm.toolkit.fluxcd.io/namespace"
_FLUX_RELEASE = ObjectKind("helm.toolkit.fluxcd.io", "HelmRelease")


class ObjectReader:
    def __init__(self, api: Api, catalog: Catalog) -> None:
        self._api = api
        self._catalog = catalog
        self._observer = Observer(api, catalog, MANAGED)
        self._plurals: dict[ObjectKind, str] = {}

    async def listed(self, release: Ref, manifest: str) -> Objects:
        """In the manifest's order, which is the order in which Helm creates them."""
        placed = await self.placed(release, manifest)
        return {key: _as_sent(body, release) for key, body in placed.items()}

    async def placed(self, release: Ref, manifest: str) -> Objects:
        """As `listed`, without Helm's claim on them."""
        bodies = await to_thread.run_sync(bodies_in, manifest)
        homes = dict(filter(None, map(defined_by, bodies)))
        for body in bodies:
            if (kind := ObjectKind.of(body)) not in homes:
                homes[kind] = await self._home(kind, body["apiVersion"])
        self._plurals |= {kind: home.plural for kind, home in homes.items() if home.plural}
        placed = (
            in_namespace(body, homes[ObjectKind.of(body)], release.namespace) for body in bodies
        )
        return {
            Ref.of(body).key: {k: v for k, v in body.items() if k != "status"} for body in placed
        }

    async def hooks(self, release: Ref, contents: Contents) -> Objects:
        return await self.listed(release, "\n---\n".join(hook.manifest for hook in contents.hooks))

    def collections(self, objects: Mapping[Key, Object]) -> list[Collected]:
        memos = {
            key: {
                "apiVersion": body["apiVersion"],
                "plural": self._plurals.get(ObjectKind.of(body), ""),
            }
            for key, body in objects.items()
        }
        return collect({key: Probe(memo=memo) for key, memo in memos.items()})

    async def read(self, objects: Mapping[Key, Object]) -> Seen:
        return await self._observer.observe(self.collections(objects), whole=False)

    async def existing(self, objects: Mapping[Key, Object]) -> Objects:
        """Those that exist, as they are. Raises if that is not known of one."""
        existing = {}
        for key, seen in (await self.read(objects)).items():
            if isinstance(seen, Present):
                existing[key] = seen.body
            # A kind may come with the chart's `crds/`, or with a release that this one waits for.
            elif isinstance(seen, Unknown) and seen.reason != NOT_SERVED:
                raise BackendError(seen.reason, f"{key}: {seen.message}", sent=False)
        return existing

    async def served_version(self, body: Object) -> str | None:
        """The object's own API version if that is served, or else another of its kind."""
        resource = await self._catalog.find(ObjectKind.of(body), body["apiVersion"])
        return resource.api_version if resource else None

    async def delete(self, lives: Iterable[Object]) -> None:
        """Each is deleted on the condition that it is as it was read."""
        applier = Applier(self._api)
        for live in lives:
            if resource := await self._catalog.find(ObjectKind.of(live), live["apiVersion"]):
                await applier.insisting(resource, live, partial(applier.delete, resource))

    async def other_tool(self, bodies: Iterable[Object]) -> str:
        """The Flux or Argo CD resource that still manages one of these objects, if any does."""
        claims = {tool: body for body in bodies if (tool := manager_of(_only_notes(body)))}
        for tool, body in claims.items():
            if not await self._flux_is_gone(body):
                return tool
        return ""

    async def _flux_is_gone(self, body: Object) -> bool:
        """Flux leaves its labels behind. Without its CRD here, it may run in another cluster."""
        labels = body["metadata"].get("labels", {})
        name, namespace = labels.get(_FLUX_NAME), labels.get(_FLUX_NAMESPACE)
        resource = name and namespace and await self._catalog.find(_FLUX_RELEASE)
        if not resource:
            return False
        owner = await self._api.get(resource, Ref(_FLUX_RELEASE, namespace, name))
        # After a handover, a rollback to one of Flux's revisions brings the labels back.
        marked = owner and LET_GO in owner["metadata"].get("annotations", ())
        return owner is None or bool(marked and lookup(owner, "/spec/suspend"))

    async def _home(self, kind: ObjectKind, api_version: str) -> Home:
        if resource := await self._catalog.find(kind, api_version):
            return Home(resource.plural, resource.namespaced)
        return Home("", keys.likely_namespaced(kind))


def named(versions: Mapping[Key, str]) -> Objects:
    """As much of objects as it takes to read them, from the API version of each."""
    return {k: {"apiVersion": v, "kind": Ref.parse(k).kind.name} for k, v in versions.items()}


def release_in(body: Object) -> Ref | None:
    """The release that a live object says it belongs to."""
    notes = body["metadata"].get("annotations", {})
    name = notes.get(HELM_NAME)
    return Ref(RELEASE, notes.get(HELM_NAMESPACE, ""), name) if name else None


def crd_holder(live: Object) -> Ref | None:
    key = live["metadata"].get("annotations", {}).get(CRD_OF, "")
    return Ref.parse(key) if key.count("/") == 2 else None


def is_stray(live: Object, release: Ref) -> bool:
    """Whether an object that the release does not list is its own, and is not meant to stay."""
    stays = lookup(live, POLICY) is not None or "deletionTimestamp" in live["metadata"]
    return release_in(live) == release and not stays


def _as_sent(body: Object, release: Ref) -> Object:
    """With what Helm adds, and without the labels by which Flux claimed it."""
    metadata = body["metadata"]
    label, _, helm = MANAGED.partition("=")
    labels = metadata.get("labels", {}) | {label: helm}
    labels = {k: v for k, v in labels.items() if k not in (_FLUX_NAME, _FLUX_NAMESPACE)}
    notes = {HELM_NAME: release.name, HELM_NAMESPACE: release.namespace}
    added = {"labels": labels, "annotations": metadata.get("annotations", {}) | notes}
    return body | {"metadata": metadata | added}


def _only_notes(body: Object) -> Object:
    """The labels and annotations, but for Helm's own claim."""
    metadata = body["metadata"]
    notes = metadata.get("annotations", {}) | {HELM_NAME: ""}
    return {"metadata": {"labels": metadata.get("labels", {}), "annotations": notes}}
