"""A Job runs once for each spec, also after its `ttlSecondsAfterFinished` has removed it.

The Job bears a digest of the spec that it was made from. That digest and the result go into its
memo, and stand in for the Job once it is cleaned up. A bundle's hook also bears the digest of the
render that it ran for, and is remembered however it was removed.
"""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

import anyio

from reconciler.model.digest import digest
from reconciler.model.pointer import lookup
from reconciler.providers import Present, Probe, Receipt, Target
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.api import EVENTS, Api, ApiError
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.objects import diffs
from reconciler.providers.kubernetes.objects.desired import Desired
from reconciler.providers.kubernetes.objects.marks import JOB_SPEC
from reconciler.providers.kubernetes.objects.presence import conditions_of
from reconciler.providers.kubernetes.objects.sealing import sealed

CLEANED_UP = "it has run and was cleaned up, and runs again when its `spec` changes"
DELETED = Receipt(memo={"jobSpec": ""})
"""Once we have deleted a Job, nothing stands in for it."""
_COMPLETE, _FAILED, _UNSEEN, _CUT_SHORT = "Complete", "Failed", "Unseen", "CutShort"
_ENDINGS = {"Completed": _COMPLETE} | dict.fromkeys(
    ("BackoffLimitExceeded", "DeadlineExceeded", "FailedIndexes", "PodFailurePolicy"), _FAILED
)
_CAUSES = {
    _FAILED: "it failed, and was cleaned up",
    _UNSEEN: "it was removed before its result was seen",
}
# The last event may be a moment late.
_EVENT_DELAYS = (0, 1, 3)


def stamped(body: Object, target: Target[Desired], live: Object | None) -> Object:
    """A hook keeps the render that it was made for, so that no update passes for a run."""
    if ObjectKind.of(body) != keys.JOB:
        return body
    run = target.body.run and ((live and run_of(live)) or target.body.run)
    annotations = body["metadata"].get("annotations", {}) | {JOB_SPEC: _stamp(target, run)}
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def was_made_from(live: Object, target: Target[Desired]) -> bool:
    """Whether this is a Job whose manifest has the spec that it had when the Job was written."""
    if ObjectKind.of(live) != keys.JOB:
        return False
    if stamp := _stamp_on(live):
        return stamp == _stamp(target, run_of(live))
    return not any(d.path.startswith("spec/") for d in diffs.estimated(live, target.body.body))


def run_of(live: Object) -> str:
    """Return the digest of the render that a hook Job was made for."""
    return _stamp_on(live).partition("/")[2]


def cleans_itself_up(body: Object) -> bool:
    """Such a Job is meant to vanish, so its absence does not tell whether it has run."""
    ttl = lookup(body, "/spec/ttlSecondsAfterFinished")
    return ObjectKind.of(body) == keys.JOB and ttl is not None


def is_finished(live: Object) -> bool:
    return not conditions_of(live).keys().isdisjoint((_COMPLETE, _FAILED))


def run_memo(live: Object, target: Target[Desired], cluster: str) -> dict[str, str]:
    """What to remember of a live Job. Nothing outlasts one that is never cleaned up."""
    lifetime = lookup(live, "/spec/ttlSecondsAfterFinished")
    if isinstance(lifetime, int):
        created = datetime.fromisoformat(live["metadata"]["creationTimestamp"])
        kept_until = created + timedelta(seconds=lifetime)
    elif target.body.run:
        kept_until = datetime.max.replace(tzinfo=UTC)
    else:
        return {"jobSpec": ""}
    return {
        "jobSpec": _stamp_on(live) or (_stamp(target) if was_made_from(live, target) else ""),
        "jobCluster": cluster,
        "jobResult": next(
            (each for each in (_COMPLETE, _FAILED) if each in conditions_of(live)), ""
        ),
        "jobKeptUntil": kept_until.isoformat(),
    }


def imported_run(target: Target[Desired], cluster: str) -> dict[str, str]:
    """Return the memo of a Job that a person says has run."""
    return {
        "jobSpec": _stamp(target, target.body.run),
        "jobCluster": cluster,
        "jobResult": _COMPLETE,
        "jobKeptUntil": datetime.now(UTC).isoformat(),
    }


async def past_run(
    api: Api, ref: Ref, uid: str, target: Target[Desired], memo: Mapping[str, str], cluster: str
) -> Present[Object] | None:
    """What stands for a Job that is gone, unless it has to run."""
    if not memo.get("jobSpec") or memo["jobCluster"] != cluster:
        return None
    # One that ran before it was a hook has run for this render.
    stamp = _stamp(target, target.body.run)
    if memo["jobSpec"] not in (stamp, _stamp(target)):
        return None
    result = memo["jobResult"]
    if result not in (_COMPLETE, _FAILED):
        result = await _result_by_events(api, ref, uid, (0,) if result else _EVENT_DELAYS)
    # No clean-up comes this early, so a person has deleted it, to try again.
    early = datetime.now(UTC) < datetime.fromisoformat(memo["jobKeptUntil"])
    if early and result in (_FAILED, _CUT_SHORT):
        return None
    result = _UNSEEN if result == _CUT_SHORT else result
    ending = (
        {"type": _COMPLETE}
        if result == _COMPLETE
        else {"type": _FAILED, "message": _CAUSES[result]}
    )
    body = target.body.body | {
        "metadata": {"name": ref.name, "namespace": ref.namespace, "uid": uid},
        "status": {"conditions": [ending | {"status": "True"}]},
    }
    memo = {**memo, "jobSpec": stamp, "jobResult": result}
    return Present(body, f"{uid}/cleaned up/{result}", ids=(uid,), memo=memo, markable=False)


def undeclared_run(ref: Ref, probe: Probe[Desired], cluster: str) -> Present[Object] | None:
    """What stands for a Job that is gone and has lost its manifest, until it is pruned.

    So a manifest that comes back in time does not run it again.
    """
    if not (probe.ids and probe.memo.get("jobSpec")) or probe.memo["jobCluster"] != cluster:
        return None
    metadata = {"name": ref.name, "namespace": ref.namespace, "uid": probe.ids[0]}
    body = {"apiVersion": "batch/v1", "kind": ref.kind.name, "metadata": metadata}
    return Present(body, f"{probe.ids[0]}/cleaned up", ids=probe.ids, markable=False)


def is_past_run(live: Present[Object]) -> bool:
    return not live.markable


def _stamp_on(live: Object) -> str:
    return str(live["metadata"].get("annotations", {}).get(JOB_SPEC, ""))


def _stamp(target: Target[Desired], run: str = "") -> str:
    spec = json.dumps(target.fields.get("spec"), sort_keys=True)
    return sealed(digest(spec), Ref.of(target.body.body).key) + (run and f"/{run}")


async def _result_by_events(api: Api, ref: Ref, uid: str, delays: Iterable[float]) -> str:
    """The Job's events outlive it by an hour."""
    reasons: list[str] = []
    for delay in delays:
        await anyio.sleep(delay)
        try:
            page = await api.page(
                EVENTS, ref.namespace, {"fieldSelector": f"involvedObject.uid={uid}"}
            )
        except ApiError as error:
            if not error.forbidden:
                raise
            break
        reasons = [event.get("reason") for event in page["items"]]
        if ending := next(filter(None, map(_ENDINGS.get, reasons)), None):
            return ending
    return _CUT_SHORT if reasons else _UNSEEN
