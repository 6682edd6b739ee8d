"""The table of faults for roots in docs/evidence.md: each row, for both of its columns."""

import json

import pytest

from reconciler.conformance import Hang, HttpProxy, LoseReply, Refuse, Reply
from testbed.command import eventually
from testbed.vault import Vault
from tests.providers.opentofu.stories import (
    FIRST,
    consul_at,
    cut_power,
    roles,
    token,
    vault_at,
    writes,
)

pytestmark = pytest.mark.timeout(900)


class Runner:
    """A scheduled `tofu apply -auto-approve`, or `reconciler apply --yes`."""

    def __init__(self, estate, ours):
        self.estate, self.ours, self.local = estate, ours, True

    def given(self, *texts, local=True):
        self.estate.existing(*texts)
        self.local = local

    def start(self):
        estate = self.estate
        if not self.ours:
            return estate.start_by_hand("apply", "-auto-approve", f"-state={estate.state}")
        estate.declare(local=self.local)
        return estate.workspace.popen("apply", "-f", "manifests", "--yes", "-o", "json")

    def run(self):
        """The reasons of what is not Synced, or all that tofu printed."""
        run = self.start()
        if self.ours:
            seen = self.estate.seen(self.estate.workspace.finish(run, timeout=600))
            return {f"{status} {reason}" for status, reason in seen.values()}
        with run:
            return " ".join(run.communicate()[0].split())


@pytest.fixture(params=["schedule", "reconciler"])
def runner(request, estate):
    return Runner(estate, request.param == "reconciler")


def schema(estate, label="data", database="postgres"):
    return f"""
        resource "postgresql_schema" "{label}" {{
          name         = "{estate.name}"
          database     = "{database}"
          drop_cascade = true
        }}
    """


def test_an_object_is_changed_or_deleted_by_hand(runner, estate):
    runner.given(estate.postgresql, roles(estate, "a", "b"))
    estate.postgres.execute(f"ALTER ROLE {estate.name}_a CONNECTION LIMIT 9")
    estate.postgres.execute(f"DROP ROLE {estate.name}_b")
    runner.run()
    assert estate.roles() == {"a": 5, "b": 5}


@pytest.mark.parametrize("mistake", ["removed", "replaced", "renamed"])
def test_an_edit_would_destroy_data(runner, estate, mistake):
    runner.given(estate.postgresql, FIRST, schema(estate))
    estate.postgres.execute(f"CREATE TABLE {estate.name}.orders ()")
    edited, held = {
        "removed": ("", {"Held Protected"}),
        "replaced": (schema(estate, database="template1"), {"Held Protected"}),
        "renamed": (schema(estate, label="new"), {"Held Occupied", "Held MaybeRenamed"}),
    }[mistake]
    estate.write(estate.postgresql, FIRST, edited)

    result = runner.run()

    tables = estate.postgres.execute(f"SELECT 1 FROM pg_tables WHERE schemaname = '{estate.name}'")
    assert (tables and result == held) if runner.ours else not tables, result


def test_the_server_is_down(runner, estate, consul, to_consul):
    runner.given(consul_at(to_consul), token("q", estate.name))
    with to_consul.inject(Refuse()):
        result = runner.run()
    assert result == {"Unknown PlanFailed"} if runner.ours else "Error" in result
    assert estate.stored() == {"q"} and len(consul.tokens(estate.name)) == 1


def test_an_object_falsely_reads_as_gone(runner, estate):
    with Vault() as vault, HttpProxy(vault.url) as proxy:
        runner.given(vault_at(proxy), 'resource "vault_auth_backend" "login" { type = "userpass" }')

        def reads_it(request):
            return request.method == "GET" and "/auth" in request.path and "sys/" in request.path

        with proxy.inject(Reply(404, '{"errors":[]}'), when=reads_it):
            during = runner.run()
        after = runner.run()
    if runner.ours:
        assert (during, after, estate.stored()) == ({"Held SeemsGone"}, set(), {"login"})
    else:
        assert "already in use" in after and estate.stored() == set()


def test_the_state_is_missing(runner, estate, consul):
    runner.given(consul_at(consul), token("q", estate.name))
    estate.state = estate.state.with_name("mistyped.tfstate")
    result = runner.run()
    assert len(consul.tokens(estate.name)) == (1 if runner.ours else 2)
    assert not runner.ours or "Held StateMissing" in result


def test_the_reply_to_a_create_is_lost(runner, estate, consul, to_consul):
    runner.given(consul_at(to_consul), FIRST)
    estate.write(consul_at(to_consul), FIRST, token("q", estate.name))
    with to_consul.inject(LoseReply(), when=writes(estate.name)):
        runner.run()
    result = runner.run()
    assert len(consul.tokens(estate.name)) == (1 if runner.ours else 2)
    assert not runner.ours or result == {"Held CreateInDoubt"}


def killed_after_a_create(runner, estate, consul, proxy, *base, local):
    """One token is made, and the power fails during the update of another that follows it."""
    later = token("later", f"{estate.name}-1", after="made")
    runner.given(*base, consul_at(proxy), token("later", f"{estate.name}-0"), local=local)
    estate.write(*base, consul_at(proxy), token("made", estate.name), later)
    with proxy.inject(Hang(landed=True), when=writes(f"{estate.name}-1")):
        run = runner.start()
        eventually(lambda: consul.tokens(f"{estate.name}-1"), "the update", timeout=200)
        eventually(lambda: not runner.ours or estate.has_stored(*consul.tokens(estate.name)))
        cut_power(run)


def test_it_is_killed_after_a_create(runner, estate, consul, to_consul):
    killed_after_a_create(runner, estate, consul, to_consul, local=True)
    result = runner.run()
    assert len(consul.tokens(estate.name)) == (1 if runner.ours else 2)
    assert not runner.ours or result == set()
    estate.by_hand("plan", "-detailed-exitcode", f"-state={estate.state}")


def test_it_is_killed_while_it_holds_a_lock_that_lasts(runner, estate, consul, to_consul, states):
    killed_after_a_create(runner, estate, consul, to_consul, states.backend, local=False)
    result = runner.run()
    if runner.ours:
        assert (result, states.lock) == (set(), b"")
    else:
        assert "Error acquiring the state lock" in result and states.lock


def test_a_colleague_holds_the_lock(runner, estate, consul, to_consul, states):
    """Even one with our user and host, who took it after we were killed."""
    killed_after_a_create(runner, estate, consul, to_consul, states.backend, local=False)
    theirs = json.loads(states.lock) | {"ID": "theirs", "Created": "2040-01-01T00:00:00Z"}
    states.lock = lock = json.dumps(theirs).encode()
    if not runner.ours:
        assert "Error acquiring the state lock" in runner.run() and states.lock == lock
        return
    run = runner.start()
    eventually(lambda: states.refusals > 1, "a second try", timeout=200)
    assert states.lock == lock
    states.lock = b""
    assert estate.workspace.finish(run).code == 0
    assert len(consul.tokens(estate.name)) == 1
