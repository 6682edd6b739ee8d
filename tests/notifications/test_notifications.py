"""What a receiver is told, by a real daemon through Apprise."""

import re
import socket

import anyio
import pytest

from reconciler.model.assessment import Difference
from reconciler.model.history import Event
from reconciler.model.secrets import Secrets
from reconciler.model.value import replace
from reconciler.notifications import notifier
from reconciler.notifications.digest import Digest
from testbed.command import eventually
from testbed.server import HOST
from tests.notifications.receiver import receiver
from tests.production.zone import Zone, hosts, record


@pytest.mark.slow
def test_an_incident_is_one_message_though_another_receiver_hangs(workspace, etcd):
    zone, (records, addresses) = Zone(etcd), hosts(200)
    workspace.env["WORD"] = "very-secret-word"
    key = record("key", {"fromEnv": "WORD"})
    key["spec"]["type"] = "TXT"
    workspace.write(zone.backend(), records, key)
    workspace.write(record("db", "10.9.9.9", lifecycle={"protect": True}), file="db.yaml")

    def told(words):
        def found():
            return [message for message in team.messages if words in message]

        return eventually(found, words, timeout=90)

    with receiver() as team, socket.create_server((HOST, 0)) as silent:
        workspace.env["RECONCILER_NOTIFY"] = f"json://{HOST}:{silent.getsockname()[1]} {team.url}"
        with workspace.daemon("--prune-grace", "0") as daemon:
            daemon.wait_for("Synced")
            zone.wipe()
            zone.wait_for(*addresses, "10.9.9.9")
            (message,) = told("Drift repaired")
            assert "Drift repaired (202)" in message and "- and 197 more" in message
            told("Deployed (1)")

            (workspace.manifests / "db.yaml").unlink()
            daemon.wait_for("Held", "DnsRecord/db")
            workspace.write("kind: [", file="typo.yaml")
            told("- DnsRecord/db: Protected")
            assert "typo.yaml:" in told("Manifests rejected")[0]
            (workspace.manifests / "typo.yaml").unlink()
            workspace.run("approve", "DnsRecord/db", "--yes", expect=0)
            told("Deleted (1):\n- DnsRecord/db")
            eventually(lambda: "was not delivered" in daemon.log(), "the complaint")
            assert "hook-credential" not in daemon.log()
    assert "very-secret-word" not in "".join(team.messages)


def test_a_url_that_apprise_refuses_stops_the_start_and_is_not_repeated(workspace):
    arguments = ("run", "-f", "manifests", "--listen", f"{HOST}:0", "--notify", "slak://hunter2")
    refused = workspace.run(*arguments, expect=2).stderr
    assert "--notify number 1" in refused and "hunter2" not in refused


@pytest.mark.anyio
async def test_what_a_receiver_refused_goes_out_again(monkeypatch):
    monkeypatch.setattr(notifier, "_QUIET_SECONDS", 0.01)
    monkeypatch.setattr(notifier, "_FIRST_RETRY_SECONDS", 0.01)
    with receiver(refusals=2) as team, anyio.fail_after(60):
        sender = notifier.Notifier([team.url], Secrets(), lambda: "me")
        async with anyio.create_task_group() as group:
            group.start_soon(sender.run)
            sender.add([Event(0, "Backend/dns", "dns", "unknown", "no route")])
            while not team.messages:
                await anyio.sleep(0.01)
            group.cancel_scope.cancel()
    assert [message.splitlines()[-1] for message in team.messages] == ["- Backend/dns: no route"]


@pytest.mark.anyio
async def test_a_failure_is_told_once_until_it_has_ended(monkeypatch):
    monkeypatch.setattr(notifier, "_QUIET_SECONDS", 0.01)
    a, b = (Event(0, f"Job/{name}", "k8s", "failed", "Invalid: no image") for name in "ab")
    with receiver() as team, anyio.fail_after(60):
        sender = notifier.Notifier([team.url], Secrets(), lambda: "me")
        async with anyio.create_task_group() as group:
            group.start_soon(sender.run)
            # A release is written anew at each retry, and its revision is in the message.
            retry = [Event(0, "Job/a", "k8s", "updated"), replace(a, message="revision 2 failed")]
            mended = Event(0, "Job/a", "k8s", "recovered")
            for count, events in enumerate(([a], [*retry, b], [mended], [a])):
                sender.add(events)
                while len(team.messages) <= count:
                    await anyio.sleep(0.01)
            group.cancel_scope.cancel()
    assert [re.findall("Job/.", each) for each in team.messages] == [
        ["Job/a"],
        ["Job/b"],
        ["Job/a"],
        ["Job/a"],
    ]


@pytest.mark.anyio
@pytest.mark.parametrize(("longest", "attempts"), [(2000, 1), (300, 4)])
async def test_a_long_digest_is_delivered(monkeypatch, longest, attempts):
    monkeypatch.setattr(notifier, "_QUIET_SECONDS", 0.01)
    monkeypatch.setattr(notifier, "_FIRST_RETRY_SECONDS", 0.01)
    names = ("failed", "degraded", "held")
    events = [Event(0, f"Job/{n}", "k8s", name, "why " * 99) for name in names for n in range(9)]
    with receiver(longest=longest) as team, anyio.fail_after(60):
        sender = notifier.Notifier([team.url], Secrets(), lambda: "me")
        async with anyio.create_task_group() as group:
            group.start_soon(sender.run)
            sender.add(events)
            while not team.messages:
                await anyio.sleep(0.01)
            group.cancel_scope.cancel()
    assert team.attempts == attempts and "Failed (9), Degraded (9), Held (9)" in team.messages[0]


def test_a_receiver_that_drips_its_reply_does_not_keep_the_daemon_alive(workspace, etcd):
    workspace.write(Zone(etcd).backend())
    with receiver(drips=True) as team, workspace.daemon("--notify", team.url) as daemon:
        eventually(lambda: team.attempts, "a message", timeout=60)
        daemon.process.terminate()
        assert daemon.process.wait(30) == 0


def test_a_message_names_fields_and_editors_but_no_value_and_no_secret():
    digest, secrets = Digest(), Secrets()
    secrets.add("hunter2")
    edit = (Difference("spec/replicas", 4711, 2),)
    assert not digest.add(
        [Event(0, "Job/a", "k8s", "created"), Event(0, "Job/a", "k8s", "unknown")]
    )
    digest.add(
        [
            Event(1, "Backend/dns", "dns", "unknown", "x" * 280 + "hunter2" + "y" * 100),
            Event(2, "Backend/dns", "dns", "reachable"),
            Event(3, "App/web", "k8s", "repaired", "kubectl", diff=edit),
            Event(4, "Job/a", "k8s", "degraded", "it ran out of\nretries"),
        ]
    )
    title, body, tone = digest.message("me", secrets.scrub)
    assert title == (
        "reconciler me: Backend down (1), Backend back (1), Drift repaired (1), Degraded (1)"
    )
    assert "- App/web: put back spec/replicas; changed by kubectl" in body.splitlines()
    assert "- Job/a: it ran out of retries" in body.splitlines()
    assert "4711" not in body and "hunt" not in body
    assert tone == "failure"
