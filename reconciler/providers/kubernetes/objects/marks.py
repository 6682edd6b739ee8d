"""Where the ownership mark lives: in an annotation, with a label by which to list."""

from reconciler.providers import Mark
from reconciler.providers.kubernetes.client.keys import Object, Ref

ANNOTATION = "reconciler/mark"
LABEL = "reconciler/owner"
JOB_SPEC = "reconciler/job-spec"
# What each field that differs in each render was made from, so that this outlives the database.
ORIGINS = "reconciler/origins"
FIELD_MANAGER = "reconciler"
HELM_MANAGER = "helm"
HELM_NAME = "meta.helm.sh/release-name"
HELM_NAMESPACE = "meta.helm.sh/release-namespace"
# On what `handover` has stopped, or has put out of Argo CD's reach.
LET_GO = "reconciler/let-go"
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
OUT_OF_REACH = {SYNC_OPTIONS: "Delete=false,Prune=false", LET_GO: "true"}
OURS = {"labels": (LABEL,), "annotations": (ANNOTATION, JOB_SPEC, ORIGINS)}

_TRACKING = "argocd.argoproj.io/tracking-id"
_CLAIMS = {
    HELM_NAME: "the Helm release",
    _TRACKING: "the Argo CD application",
    "argocd.argoproj.io/instance": "the Argo CD application",
    "kustomize.toolkit.fluxcd.io/name": "the Flux Kustomization",
    "helm.toolkit.fluxcd.io/name": "the Flux HelmRelease",
}


def selector(owner: str) -> str:
    return f"{LABEL}={_label(owner)}"


def marked(body: Object, mark: Mark) -> Object:
    """The annotation names its object, since controllers and people copy metadata to others."""
    metadata = body["metadata"]
    labels = metadata.get("labels", {}) | {LABEL: _label(mark.owner)}
    annotations = metadata.get("annotations", {}) | {ANNOTATION: f"{mark} {Ref.of(body).key}"}
    return body | {"metadata": metadata | {"labels": labels, "annotations": annotations}}


def unmarked(body: Object) -> Object:
    metadata = dict(body["metadata"])
    for section, names in OURS.items():
        if rest := {k: text for k, text in metadata.pop(section, {}).items() if k not in names}:
            metadata[section] = rest
    return body | {"metadata": metadata}


def mark_of(body: Object, owner: str) -> Mark | None:
    """Half a mark of ours is none, so that the engine restores a label that was removed."""
    metadata = body["metadata"]
    text, _, key = metadata.get("annotations", {}).get(ANNOTATION, "").partition(" ")
    mark = Mark.find(text) if key == Ref.of(body).key else None
    labelled = metadata.get("labels", {}).get(LABEL) == _label(owner)
    return mark if mark and (labelled or mark.owner != owner) else None


def manager_of(body: Object, but: str = "") -> str:
    """The controller or the deployment tool that claims the object, apart from one annotation."""
    metadata = body["metadata"]
    for owner in metadata.get("ownerReferences", ()):
        if owner.get("controller"):
            return f"the {owner['kind']} {owner['name']}"
    notes = metadata.get("labels", {}) | metadata.get("annotations", {})
    for note, tool in _CLAIMS.items():
        if notes.get(note) and note != but:
            return f"{tool} {notes[note].partition(':')[0]}"
    return ""


def argo_claim(live: Object, declared: Object) -> str:
    """The Argo CD application that tracks the object, unless its manifest merely says so."""
    tracking = live["metadata"].get("annotations", {}).get(_TRACKING, "")
    copied = tracking == declared["metadata"].get("annotations", {}).get(_TRACKING)
    return "" if copied else str(tracking.partition(":")[0])


def _label(owner: str) -> str:
    # A label's value cannot begin or end with a dash.
    return owner.strip("-")
