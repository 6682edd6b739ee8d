"""Jobs run once, and replacing a workload takes no Pods by surprise."""

import pytest

from reconciler.model.value import replace
from reconciler.providers import Absent, Equal, Health, Probe, Replace
from testbed.waiting import eventually
from tests.providers.kubernetes.objects import deployment, job, stateful_set


@pytest.fixture
def jobs(cluster, namespace):
    return lambda: cluster.items(f"/apis/batch/v1/namespaces/{namespace}/jobs")


def create(session, body):
    """Write it, and keep only what the reply tells."""
    resource = session.want(body)
    session.identify()
    receipt = session.must_write(resource.put()).receipt
    resource.ids, resource.memo = receipt.ids, resource.memo | receipt.memo
    return resource


@pytest.mark.parametrize(("tag", "health"), [("1", Health.HEALTHY), ("fails", Health.DEGRADED)])
def test_a_job_that_was_cleaned_up_unseen_runs_again_only_for_a_new_spec(
    session, kubelet, jobs, tag, health
):
    resource = create(session, job("migrate", tag, ttlSecondsAfterFinished=0))
    eventually(lambda: not jobs(), timeout=90)
    session.restart()
    session.identify()

    assert isinstance(session.assess(resource.put(session.live(resource))), Equal)
    eventually(lambda: session.health(resource).health == health, timeout=90)

    on_another_cluster = Probe(resource.target, resource.ids, resource.memo | {"jobCluster": "x"})
    seen = session.call(
        session.handler.observe, "", {resource.key: on_another_cluster}, whole=False
    )
    assert seen == {resource.key: Absent()}

    resource.target = session.want(job("migrate", "2", ttlSecondsAfterFinished=0)).target
    assert session.observe(resource) == Absent()
    assert session.observe(resource, declared=False) != Absent()


@pytest.mark.parametrize(
    ("tag", "ttl", "health", "again"),
    [
        ("1", {"ttlSecondsAfterFinished": 3600}, Health.HEALTHY, False),
        ("fails", {"ttlSecondsAfterFinished": 3600}, Health.DEGRADED, True),
        ("1", {}, Health.HEALTHY, True),
    ],
    ids=["complete", "failed", "never cleaned up"],
)
def test_a_job_that_is_deleted_by_hand(
    session, cluster, namespace, kubelet, jobs, tag, ttl, health, again
):
    resource = create(session, job("migrate", tag, **ttl))
    eventually(lambda: session.health(resource).health == health, timeout=90)
    cluster.delete(
        f"/apis/batch/v1/namespaces/{namespace}/jobs/migrate?propagationPolicy=Background"
    )
    eventually(lambda: not jobs())
    assert (session.observe(resource) == Absent()) == again


def test_a_job_that_another_has_changed_is_not_replaced_for_that(session, cluster, namespace, jobs):
    """A queue manager picks the nodes of a suspended Job, and then lets it start."""
    body = job("migrate")
    body["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "any"}
    suspended = body | {"spec": body["spec"] | {"suspend": True}}
    resource = session.want(suspended)
    session.must_write(resource.put())
    path = f"/apis/batch/v1/namespaces/{namespace}/jobs/migrate"
    cluster.patch(path, {"spec": {"template": {"spec": {"nodeSelector": {"pool": "cheap"}}}}})
    cluster.patch(path, {"spec": {"suspend": False}})
    eventually(lambda: jobs()["migrate"]["status"].get("startTime"))

    (note,) = session.settle(resource, ignore=("/spec/suspend",)).notes
    assert "is not run again" in note
    assert isinstance(session.preview(job("migrate", "2")), Replace)


def test_a_stateful_set_is_replaced_around_its_running_pods(session, cluster, namespace, kubelet):
    def pods():
        return {
            p["metadata"]["uid"]
            for p in cluster.items(f"/api/v1/namespaces/{namespace}/pods").values()
        }

    old = session.apply(stateful_set("db", replicas=2))
    eventually(lambda: session.health(old).health == Health.HEALTHY, timeout=90)
    before, new = pods(), session.want(stateful_set("db", "16Gi", replicas=2))

    planned = session.assess(new.put(session.live(new)))
    assert (type(planned), planned.hazard) == (Replace, "")
    assert "existing claims do not grow" in " ".join(planned.notes)
    session.must_write(replace(new.delete(session.live(new)), successor=new.target))
    eventually(lambda: session.observe(new) == Absent(), timeout=90)
    session.converge(new)
    eventually(lambda: session.health(new).health == Health.HEALTHY, timeout=90)
    assert pods() == before == kubelet.started.keys()

    session.must_write(new.delete(session.live(new)))
    eventually(lambda: not pods(), timeout=90)


def relabelled(body):
    labels = {"app": "other"}
    template = body["spec"]["template"] | {"metadata": {"labels": labels}}
    return body | {
        "spec": body["spec"] | {"selector": {"matchLabels": labels}, "template": template}
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (stateful_set("app"), relabelled(stateful_set("app"))),
        (stateful_set("app"), stateful_set("app", volumeClaimTemplates=[])),
        (deployment("app"), relabelled(deployment("app"))),
    ],
    ids=["selector", "claims", "Deployment"],
)
def test_a_replace_that_would_delete_all_pods_is_a_hazard(session, kubelet, old, new):
    resource = session.apply(old)
    eventually(lambda: session.health(resource).health == Health.HEALTHY, timeout=90)
    assert session.preview(new).hazard == "all of its Pods would be deleted at once"
