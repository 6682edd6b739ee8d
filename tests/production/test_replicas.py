"""Several daemons on one Postgres."""

import psycopg
import pytest

from reconciler.conformance import Hang
from reconciler.store import schema
from reconciler.store.database import Database
from reconciler.store.lease import Granted, LeaseStore, Loaded, Role
from testbed.command import eventually
from tests.production.zone import hosts, is_write, record

WEB = record("web", "10.0.0.1")


def the_leader(replicas):
    def only():
        leaders = [each for each in replicas if each.running and each.metric("leader")]
        assert len(leaders) == 1
        return leaders[0]

    return eventually(only, "one leader", timeout=60, every=0.2)


def wait_for_log(daemon, text):
    eventually(lambda: text in daemon.log(), f"{text!r} in the log", timeout=60)


@pytest.mark.slow
def test_of_replicas_that_start_at_once_one_leads_and_the_others_succeed_it(replica, zone):
    replicas = [replica(zone.backend(), WEB, wait=False) for _ in range(3)]
    for each in replicas:
        each.start()
    first = the_leader(replicas)

    for each in replicas:
        each.wait_for("Synced")
        assert each.get("/readyz").is_success
        assert "DnsRecord/web" in each.get("/").text
    assert sum(each.log().count("database migrated") for each in replicas) == 1
    assert "unusable" not in "".join(each.log() for each in replicas)
    for name in ("resources", "backend_up", "actions_total"):
        assert sum(each.metric(name) or 0 for each in replicas) == 1, name

    assert first.workspace.plan(expect=0).actions == {"DnsRecord/web": "none"}
    assert "a daemon" in first.workspace.apply(expect=1).stderr
    assert the_leader(replicas) is first

    assert first.stop() == 0
    second = the_leader(replicas)
    second.kill()
    zone.wipe()
    zone.wait_for("10.0.0.1")
    assert the_leader(replicas) not in (first, second)


def test_a_leader_that_froze_between_batches_sends_none_of_the_rest(replica, zone, etcd_link):
    records, addresses = hosts(400)
    backend = zone.backend({"fromEnv": "ETCD"})
    frozen = replica(backend, ETCD=etcd_link.url)
    the_leader([frozen])
    successor = replica(backend, ETCD=zone.etcd.url)

    def freeze_at_first_write(request):
        if is_write(request):
            writes.append(request)
            if len(writes) == 1:
                frozen.freeze()
        return False

    writes = []
    etcd_link.inject(Hang(), when=freeze_at_first_write)
    frozen.workspace.write(backend, records)
    eventually(zone.addresses, "the first batch")
    assert len(zone.addresses()) < len(addresses)
    successor.workspace.write(backend, WEB)
    the_leader([successor])
    successor.wait_for("Synced", "DnsRecord/web")

    frozen.thaw()

    assert frozen.metric("leader") == 0
    assert frozen.metric("resources") is None
    wait_for_log(frozen, "standing by")
    assert "the lease is lost" in frozen.log()
    assert len(writes) == 1
    assert the_leader([frozen, successor]) is successor


def test_a_successor_with_stale_manifests_undoes_nothing(replica, zone):
    leader = replica(zone.backend(), WEB)
    leader.wait_for("Synced")
    stale = replica(zone.backend(), WEB)
    wait_for_log(stale, "standing by")
    newer = (zone.backend(), record("web", "10.0.0.2"), record("api", "10.0.0.3"))
    leader.workspace.write(*newer)
    zone.wait_for("10.0.0.2", "10.0.0.3")
    stale.wait_for("Synced", "DnsRecord/web", "DnsRecord/api")

    leader.stop()

    stale.wait_for("Drifted", "DnsRecord/web")
    assert stale.metric("leader") == 0
    assert "Newer manifests" in stale.get("/").text
    assert zone.addresses() == ["10.0.0.2", "10.0.0.3"]
    assert set(stale.workspace.status().statuses.values()) == {"Synced"}

    stale.workspace.write(*newer)
    the_leader([stale])
    zone.wipe()
    zone.wait_for("10.0.0.2", "10.0.0.3")


def test_a_leader_that_is_cut_off_from_the_database_gives_way(replica, zone, database_link):
    cut_off = replica(zone.backend(), WEB, database=database_link.url)
    cut_off.wait_for("Synced")
    other = replica(zone.backend(), WEB)

    with database_link.inject(Hang()):
        zone.wipe()
        zone.wait_for("10.0.0.1")

        assert the_leader([cut_off, other]) is other
        assert [each.metric("actions_total") for each in (cut_off, other)] == [1, 1]
        assert cut_off.get("/healthz").is_success
        assert cut_off.get("/readyz").status_code == 503
        assert "the database is unusable" in cut_off.log()

    wait_for_log(cut_off, "standing by")
    cut_off.wait_for("Synced")


def test_a_writer_that_stalls_inside_a_statement_does_not_keep_its_lock(postgres, postgres_url):
    name = postgres_url.rpartition("/")[2]
    postgres.execute(f"CREATE ROLE ordinary LOGIN; ALTER DATABASE {name} OWNER TO ordinary")
    url = postgres_url.replace("postgres@", "ordinary@")
    database = Database(url)
    schema.migrate(database)
    LeaseStore(database, "prod", "stalled").acquire(Role.DAEMON, Loaded("same", 0))
    postgres.execute("UPDATE owners SET expires_at = 0", postgres_url)
    stalled = psycopg.connect(url).pgconn
    # As in the middle of a bulk insert: the server has a statement, and waits for the next.
    stalled.enter_pipeline_mode()
    stalled.send_query_params(b"SELECT * FROM owners FOR UPDATE", None)
    stalled.send_flush_request()
    stalled.flush()
    waited = "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND now() - query_start > '5s'"
    eventually(lambda: postgres.execute(f"{waited} AND datname = current_database()", postgres_url))

    answer = LeaseStore(database, "prod", "next").acquire(Role.DAEMON, Loaded("same", 0))

    assert isinstance(answer, Granted)
    stalled.finish()
    database.close()


def test_a_standby_leaves_when_a_newer_release_has_migrated(replica, zone, postgres, postgres_url):
    leader = replica(zone.backend(), WEB)
    leader.wait_for("Synced")
    standby = replica(zone.backend(), WEB)
    wait_for_log(standby, "standing by")

    postgres.execute("UPDATE alembic_version SET version_num = '9999'", postgres_url)

    assert standby.process.wait(60) == 1
    assert "upgrade reconciler" in standby.log()
