"""An author's mistakes cost no record. Each is made through the real command or daemon."""

import sqlite3
from contextlib import closing

import pytest

from reconciler.conformance import Hang, Proxy
from testbed.bind import Bind
from testbed.command import document, eventually
from testbed.server import HOST
from tests.providers.dns.on_bind import (
    CHILD,
    DB,
    WEB,
    address,
    backend,
    hosts,
    labels,
    record,
    zone,
)
from tests.providers.rfc2136.harness import ZONE, is_update, marks, unmarked

NO_GRACE = ("--interval", "200ms", "--prune-grace", "0s")
LONG_GRACE = ("--interval", "200ms", "--prune-grace", "1h")


def reasons(daemon):
    return [entry["reason"] for entry in daemon.report().json["resources"]]


def wait_for_reason(daemon, reason, count=1):
    eventually(lambda: reasons(daemon).count(reason) == count, f"{count} of {reason}", timeout=60)


@pytest.mark.parametrize("how", ["zone", "backend", "server"])
def test_an_exclusive_zone_that_is_pointed_elsewhere_holds_what_is_there(bind, workspace, how):
    bind.add(f"theirs.{CHILD}", "A", "192.0.2.9")
    with Bind() as other:
        other.add(f"theirs.{ZONE}", "A", "192.0.2.9")
        second = backend(other, "other")
        workspace.write(backend(bind), second, zone(WEB, backend="bind", exclusive=True))
        with workspace.daemon(*NO_GRACE) as daemon:
            daemon.wait_for("Synced")
            if how == "server":
                workspace.write(backend(other), zone(WEB, exclusive=True))
                wait_for_reason(daemon, "BackendChanged")
                workspace.run("backend", "accept", "bind", expect=0)
            else:
                moved = {"backend": "other"}
                if how == "zone":
                    moved = {"zone": CHILD, "backend": "bind"}
                workspace.write(backend(bind), second, zone(WEB, exclusive=True, **moved))
            wait_for_reason(daemon, "Preexisting")
        assert bind.resolve(f"theirs.{CHILD}", "A") == other.resolve(f"theirs.{ZONE}", "A") != []


@pytest.mark.parametrize("name", ["z", "renamed"])
def test_a_zone_that_moves_to_a_backend_that_is_down_stays_until_it_is_there(bind, workspace, name):
    with Bind() as new:
        backends = backend(bind), backend(new, "new")
        workspace.write(*backends, zone(WEB, DB, backend="bind"))
        workspace.apply(expect=0)
        new.kill()
        workspace.write(*backends, zone(WEB, DB, backend="new") | {"name": name})
        assert workspace.apply("--yes").code != 0
        with workspace.daemon(*NO_GRACE) as daemon:
            wait_for_reason(daemon, "WaitingForReplacement", 2)
            assert labels(bind) == {"web", "db"}
            new.start()
            eventually(lambda: not labels(bind), "the old records to go")
        assert labels(new) == {"web", "db"}


def test_names_that_are_mistyped_file_by_file_are_held_together(bind, workspace):
    def write(file, typo=""):
        names = [f"h{file}-{n}" for n in range(25)]
        records = (record(name + typo, "A", "192.0.2.1") | {"name": name} for name in names)
        workspace.write(*records, file=f"{file}.yaml")

    workspace.write(backend(bind))
    for file in range(4):
        write(file)
    with workspace.daemon(*LONG_GRACE) as daemon:
        daemon.wait_for("Synced")
        before = labels(bind)
        write(0, "x")
        wait_for_reason(daemon, "Grace", 25)
        for file in (1, 2, 3):
            write(file, "x")
            eventually(lambda file=file: f"h{file}-24x" in labels(bind), "the mistyped names")
        wait_for_reason(daemon, "MassDelete", 100)
    assert before <= labels(bind)


@pytest.mark.parametrize("running", [True, False])
def test_a_record_that_moves_to_a_file_which_is_then_emptied_stays(bind, workspace, running):
    web, db = record("web", "A", "192.0.2.1"), record("db", "A", "192.0.2.2")

    def move_and_empty():
        workspace.write(web, file="other.yaml")
        workspace.write(backend(bind), db)
        workspace.write("", file="other.yaml")

    workspace.write(backend(bind), web, db)
    workspace.apply(expect=0)
    if not running:
        move_and_empty()
    with workspace.daemon(*NO_GRACE) as daemon:
        if running:
            daemon.wait_for("Synced")
            move_and_empty()
        wait_for_reason(daemon, "EmptyFile")
    assert workspace.apply("--yes").code != 0
    assert labels(bind) == {"web", "db"}


def test_a_mistyped_origin_and_an_included_file_that_shrinks_delete_nothing(bind, workspace):
    workspace.write(backend(bind), document("DnsZone", "z", {"zone": ZONE, "file": "db.zone"}))
    lab = "\n".join([f"$ORIGIN lab.{ZONE}.", *hosts(25), ""])
    workspace.write("\n".join([*hosts(70), "$INCLUDE lab", ""]), file="db.zone")
    workspace.write(lab, file="lab")
    workspace.apply(expect=0)
    workspace.write(lab.replace(".test.", ".tset."), file="lab")
    assert "lab:2: " in workspace.run("validate", "-f", "manifests", expect=2).stderr
    workspace.apply("--yes", expect=2)
    workspace.write("; the lab\n", file="lab")
    assert workspace.apply("--yes", expect=1)[address("host0.lab")]["reason"] == "EmptyFile"
    assert len(labels(bind)) == 95


def test_a_save_that_stalls_inside_an_address_is_not_served(bind, workspace):
    workspace.write(backend(bind), document("DnsZone", "z", {"zone": ZONE, "file": "db.zone"}))
    file = workspace.write(f"{DB}\nwww A 192.0.2.104\n", file="db.zone")
    with workspace.daemon(*LONG_GRACE) as daemon:
        daemon.wait_for("Synced")
        serial = bind.serial()
        with file.open("w") as stream:
            print(f"{DB}\nwww A 192.0.2.1", end="", file=stream, flush=True)
            eventually(lambda: "half saved" in daemon.report().text, "the file to be doubted")
            assert bind.serial() == serial
            print("05", file=stream)
        eventually(lambda: bind.resolve(f"www.{ZONE}", "A") == ["192.0.2.105"], "the whole save")


def test_a_backend_that_turns_to_observing_deletes_nothing_in_the_same_edit(bind, workspace):
    workspace.write(backend(bind), zone(WEB, DB, exclusive=True), record("a", "TXT", "a"))
    workspace.apply(expect=0)
    bind.add(f"rogue.{ZONE}", "A", "192.0.2.9")
    serial = bind.serial()
    workspace.write(backend(bind) | {"lifecycle": {"mode": "observe"}}, zone(WEB, exclusive=True))
    workspace.apply("--yes")
    with workspace.daemon(*NO_GRACE) as daemon:
        wait_for_reason(daemon, "ObserveOnly", 3)
    assert bind.serial() == serial


def test_a_zone_that_depends_on_another_stores_no_more_for_that(bind, workspace):
    def stored_bytes():
        with closing(sqlite3.connect(next(workspace.directory.rglob("*.db")))) as database:
            return sum(map(len, database.iterdump()))

    child = zone(*hosts(200), zone=CHILD) | {"name": "child"}
    workspace.write(backend(bind), zone(*hosts(200)), child)
    workspace.apply(expect=0)
    before = stored_bytes()
    workspace.write(backend(bind), zone(*hosts(200)), child | {"dependsOn": ["DnsZone/z"]})
    workspace.apply(expect=0)
    assert before < stored_bytes() < 1.1 * before


def test_a_first_fill_that_is_killed_halfway_is_finished(bind, workspace):
    workspace.owner = "ours"
    bind.rebuild(["@ NS ns1", "ns1 A 127.0.0.1"])
    lines = ["@ NS ns1", "@ NS ns2", "ns1 A 192.0.2.53", "ns2 A 192.0.2.54", *hosts(20)]
    with Proxy(HOST, bind.port) as proxy:
        workspace.write(backend(bind, port=proxy.port), zone(*lines))
        with proxy.inject(Hang(), when=lambda r: is_update(r) and b"\x0areconciler" in r.body):
            process = workspace.popen("apply", "-f", "manifests")
            eventually(lambda: "host19" in labels(bind), "the first records", timeout=60)
            process.kill()
            workspace.finish(process)
            proxy.sever()
        assert "ns.invalid." in bind.resolve(ZONE, "NS")
        # Another database, so as not to wait for the lease of the dead process.
        workspace.database = f"sqlite:///{workspace.directory}/new.db"
        workspace.apply(expect=0)
    assert bind.resolve(ZONE, "NS") == [f"ns1.{ZONE}.", f"ns2.{ZONE}."]
    assert (len(unmarked(bind)), len(marks(bind))) == (24, 23)


@pytest.mark.slow
def test_a_thousand_zones_in_one_coredns_backend_are_filled_and_watched(etcd, workspace):
    zones = [f"z{n}.test" for n in range(1000)]
    spec = {"provider": "coredns", "endpoints": [etcd.url], "prefix": "/many", "zones": zones}
    records = (record(name[:-5], "A", "192.0.2.1", name=f"web.{name}") for name in zones)
    workspace.write(document("Backend", "dns", spec), *records)
    with workspace.daemon("--interval", "1h") as daemon:
        eventually(lambda: len(etcd.items("/many")) == 1000, "the fill", timeout=240, every=1)
        daemon.wait_for("Synced")
        for key in ("/many/test/z0/web/+A-1", "/many/test/z999/web/+A-1"):
            etcd.delete(key)
            eventually(lambda key=key: etcd.get(key), "the repair", timeout=60)
    etcd.delete("/many", prefix=True)


def test_an_exclusive_zone_holds_what_was_to_be_left_alone_when_its_manifest_goes(bind, workspace):
    def declare(**lifecycles):
        documents = (
            document(
                "DnsRecord",
                name,
                {"name": f"{name}.{ZONE}", "type": "A", "values": ["192.0.2.9"]},
                lifecycle=lifecycle,
            )
            for name, lifecycle in lifecycles.items()
        )
        workspace.write("# Records.", *documents, file="records.yaml")

    observe, names = {"mode": "observe"}, ("theirs", "ours", "kept")
    bind.add(f"theirs.{ZONE}", "A", "192.0.2.9")
    workspace.write(backend(bind), zone(WEB, exclusive=True))
    declare(theirs=observe, ours={}, kept={"onRemove": "keep"})
    workspace.apply(expect=0)
    declare(theirs=observe, ours=observe, kept={"onRemove": "keep"})
    workspace.apply(expect=0)
    workspace.write("", file="records.yaml")
    workspace.apply("--yes", expect=1)
    assert all(bind.resolve(f"{name}.{ZONE}", "A") for name in names)
    declare(theirs=observe, ours=observe, kept={"onRemove": "keep"})
    with workspace.daemon(*NO_GRACE) as daemon:
        eventually(lambda: "DnsRecord/theirs" in daemon.report().statuses)
        declare()
        wait_for_reason(daemon, "Preexisting", 3)
        assert all(bind.resolve(f"{name}.{ZONE}", "A") for name in names)


def test_a_zone_under_a_mistyped_name_stays_while_one_of_its_new_records_is_a_conflict(
    bind, workspace
):
    bind.add(f"web.{CHILD}", "A", "192.0.2.9")
    workspace.write(backend(bind), zone(WEB, DB, *hosts(1)))
    workspace.apply(expect=0)
    workspace.write(backend(bind), zone(WEB, DB, *hosts(1), zone=CHILD))
    assert "Conflict" in workspace.apply("--yes").statuses.values()
    assert labels(bind) == {"web", "db", "host0"}
