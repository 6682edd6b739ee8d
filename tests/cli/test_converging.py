"""`plan`, `apply` and `destroy`, as typed."""

import os
import pty
import subprocess
import sys

import pytest
import yaml

from testbed.command import Workspace, document
from testbed.server import free_port


def test_from_nothing_to_converged_and_back(on_each_database, zone):
    space = on_each_database
    alias = zone.record(
        "www", {"fromOutput": {"resource": "DnsRecord/web", "field": "name"}}, type="CNAME"
    )
    space.write(zone.backend(), zone.record("web"), alias)

    assert space.plan(expect=3).actions == {"DnsRecord/web": "create", "DnsRecord/www": "create"}
    assert zone.stored() == {}
    assert "there is no database" in space.run("status", expect=1).stderr

    applied = space.apply(expect=0)
    assert applied["DnsRecord/web"] | {"since": None} == {
        "address": "DnsRecord/web",
        "backend": "internal",
        "id": f"web.{zone.name}/A",
        "status": "Synced",
        "action": "create",
        "reason": "",
        "message": "",
        "diff": applied["DnsRecord/web"]["diff"],
        "losses": [],
        "outputs": {"name": f"web.{zone.name}", "values": ["10.0.0.1"]},
        "since": None,
        "health": "",
        "healthMessage": "",
        "notes": [],
    }
    assert zone.hosts() == {"web": ["10.0.0.1"], "www": [f"web.{zone.name}"]}

    zone.delete("web")
    drifted = space.plan(expect=3)["DnsRecord/web"]
    assert (drifted["status"], drifted["reason"]) == ("Drifted", "Missing")
    assert {"path": "values", "live": None, "desired": ["10.0.0.1"]} in drifted["diff"]
    assert space.status().statuses["DnsRecord/web"] == "Synced", "plan stores nothing"

    space.run("destroy", "-f", "manifests", expect=1)
    assert "www" in zone.hosts()
    space.run("destroy", "-f", "manifests", "--yes", expect=0)
    assert zone.stored() == {}
    assert space.status().statuses == {}


def test_without_a_terminal_or_yes_deletes_are_left_and_the_rest_is_done(workspace, zone):
    workspace.write(zone.backend(), zone.record("old"))
    workspace.apply(expect=0)
    workspace.write(zone.backend(), zone.record("new"))
    assert workspace.apply(expect=1).statuses == {
        "DnsRecord/new": "Synced",
        "DnsRecord/old": "Held",
    }
    assert zone.hosts().keys() == {"old", "new"}
    assert workspace.apply("--yes", expect=0).actions["DnsRecord/old"] == "delete"
    assert zone.hosts().keys() == {"new"}


@pytest.mark.parametrize(("answer", "code", "left"), [("y", 0, {"new"}), ("n", 1, {"new", "old"})])
def test_on_a_terminal_it_shows_a_coloured_diff_and_asks(workspace, zone, answer, code, left):
    workspace.write(zone.backend(), zone.record("old"))
    workspace.apply(expect=0)
    workspace.write(zone.backend(), zone.record("new"))
    ours, theirs = pty.openpty()
    environment = workspace.environment() | {"NO_COLOR": "", "TERM": "xterm"}
    command = [*workspace.program, "apply", "-f", "manifests"]
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, cwd=workspace.directory, env=environment, **ends) as process:
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 4096)
        assert zone.hosts().keys() == {"old"}
        os.write(ours, f"{answer}\n".encode())
        assert process.wait(60) == code
    os.close(ours), os.close(theirs)
    assert b"\x1b[31m\x1b[1m- delete DnsRecord/old" in shown
    assert zone.hosts().keys() == left


def test_selectors_narrow_the_work_and_one_that_matches_nothing_stops_it(workspace, zone):
    workspace.write(zone.backend(), *map(zone.record, ("web-1", "web-2", "db")))
    refused = workspace.apply("DnsRecord/web-*", "DnsRecord/cache", expect=2)
    assert "nothing matches 'DnsRecord/cache'" in refused.stderr
    assert zone.stored() == {}
    assert len(workspace.apply("DnsRecord/web-*", expect=0).statuses) == 2
    assert zone.hosts().keys() == {"web-1", "web-2"}
    workspace.plan("DnsRecord/web-*", expect=0)


def test_a_mass_delete_is_held_even_with_yes(workspace, zone):
    workspace.write(zone.backend(), *(zone.record(f"r{number}") for number in range(12)))
    workspace.apply(expect=0)
    workspace.write(zone.backend(), zone.record("new"))
    text = workspace.run("apply", "-f", "manifests", "--yes", expect=1).stdout
    assert text.count("--allow-mass-delete") == 1, "one line for the cause"
    assert len(zone.hosts()) == 13
    workspace.apply("--yes", "--allow-mass-delete", expect=0)
    assert zone.hosts().keys() == {"new"}


def test_many_resources_held_for_one_cause_are_one_line(workspace, zone):
    backend = zone.backend(lifecycle={"protect": True})
    workspace.write(backend, *map(zone.record, "abc"))
    workspace.apply(expect=0)
    url = f"sqlite:///{workspace.directory}/.reconciler/state.db"
    text = workspace.run("destroy", "-f", "manifests", "--yes", "--database", url, expect=1).stdout
    assert text.count("reconciler approve") == 1
    assert f"approve DnsRecord/a DnsRecord/b DnsRecord/c --database {url}\n" in text
    assert "DnsRecord/a, DnsRecord/b, DnsRecord/c" in text


def test_broken_or_empty_manifests_delete_nothing(workspace, zone):
    workspace.write(zone.backend(), file="backend.yaml")
    records = workspace.write(zone.record("web"))
    workspace.apply(expect=0)
    records.write_text("")
    assert workspace.apply("--yes", expect=1)["DnsRecord/web"]["reason"] == "EmptyFile"
    records.write_text("spec: [")
    assert "manifests/main.yaml:2: invalid YAML" in workspace.apply("--yes", expect=2).stderr
    assert "holds no manifest" in workspace.run("apply", "-f", "-", "--yes", expect=2).stderr
    assert zone.hosts().keys() == {"web"}
    workspace.run("apply", "-f", "-", "--yes", stdin=yaml.safe_dump(zone.backend()), expect=0)
    assert zone.stored() == {}


def test_one_bad_backend_or_reference_stops_nothing_else(workspace, zone):
    down = zone.backend("down", endpoints=[f"http://127.0.0.1:{free_port()}"])
    workspace.write(
        zone.backend(),
        down,
        zone.record("good", backend="internal"),
        zone.record("unset", {"fromEnv": "NOT_SET"}, backend="internal"),
        zone.record("far", backend="down"),
    )
    result = workspace.apply(expect=4)
    assert result.statuses == {
        "DnsRecord/far": "Unknown",
        "DnsRecord/good": "Synced",
        "DnsRecord/unset": "Failed",
    }
    assert {each["name"]: each["up"] for each in result.json["backends"]} == {
        "down": False,
        "internal": True,
    }
    assert workspace.status().statuses == result.statuses


def test_a_secret_reaches_the_backend_and_nothing_else(on_each_database, zone):
    space, said = on_each_database, []
    space.write(zone.backend(), zone.record("key", {"fromEnv": "KEY"}, type="TXT"))
    for secret in ("hunter2-first", "hunter2-second"):
        space.env["KEY"] = secret
        said += [space.run("plan", "-f", "manifests", expect=3), space.apply(expect=0)]
        assert zone.hosts() == {"key": [secret]}
    space.write(zone.backend(), zone.record("key", "public", type="TXT"))
    said += [space.plan(expect=3), space.run("state", "export", expect=0)]
    space.write(zone.backend(), zone.record("key", {"fromEnv": "KEY"}, type="AAAA"))
    said.append(space.apply("--yes", expect=1))
    assert "hunter2" not in "".join(result.stdout + result.stderr for result in said)
    assert zone.hosts() == {"key": ["hunter2-second"]}


def test_after_the_loss_of_the_database_the_marks_rebuild_it(tmp_path, zone, database_url):
    before = Workspace(tmp_path / "before", owner="team")
    after = Workspace(tmp_path / "after", database=database_url, owner="team")
    before.write(zone.backend(), zone.record("web"), zone.record("gone"))
    before.apply(expect=0)
    stored = zone.stored()

    after.write(zone.backend(), zone.record("web"))
    rebuilt = after.apply("--yes", expect=0)
    assert rebuilt.actions == {"DnsRecord/web": "none"}
    assert rebuilt.json["backends"][0]["strays"] == [f"gone.{zone.name}/A"]
    assert zone.stored() == stored
    after.run("destroy", "-f", "manifests", "--yes", expect=0)
    assert zone.stored() == {}


def test_destroy_with_no_database_still_honours_the_manifests(tmp_path, zone):
    first, second = (Workspace(tmp_path / name, owner="pr-1") for name in ("first", "second"))
    for space in (first, second):
        space.write(
            zone.backend(),
            zone.record("plain"),
            zone.record("kept", lifecycle={"onRemove": "keep"}),
            zone.record("guarded", lifecycle={"protect": True}),
        )
    first.apply(expect=0)
    second.run("destroy", "-f", "manifests", "--yes", expect=1)
    assert zone.hosts().keys() == {"kept", "guarded"}
    second.run("approve", "DnsRecord/guarded", "--yes", expect=0)
    second.run("destroy", "-f", "manifests", "--yes", expect=0)
    assert zone.hosts().keys() == {"kept"}
    assert "pr-1" not in "".join(zone.stored().values())


def test_two_applies_of_one_owner_take_turns(on_each_database, zone):
    space = on_each_database
    space.write(zone.backend(), *(zone.record(f"r{number}") for number in range(200)))
    running = [space.popen("apply", "-f", "manifests", "-o", "json") for _ in range(2)]
    results = [space.finish(process) for process in running]
    assert [result.code for result in results] == [0, 0]
    assert sorted(set(result.actions.values()).pop() for result in results) == ["create", "none"]


def test_the_database_is_named_without_its_password(workspace, zone):
    workspace.write(zone.backend(), zone.record("web"))
    workspace.database = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/state"
    result = workspace.apply(expect=1)
    assert "is unusable" in result.stderr and "hunter2" not in result.stderr + result.stdout
    assert result.json["resources"] == []
    assert zone.stored() == {}


@pytest.mark.parametrize(
    "arguments",
    [
        ("apply",),
        ("apply", "-f", ""),
        ("apply", "-f", "manifests", "--timeout", "999999999d"),
        ("apply", "-f", "manifests", "--database", "postgresql://me:hun@ter2@127.0.0.1:9/x"),
        ("apply", "-f", "manifests", "--owner", "Not_Valid"),
        ("apply", "-f", "manifests", "--timeout", "soon"),
        ("apply", "-f", "manifests", "--database", "mysql://127.0.0.1/x"),
        ("apply", "-f", "manifests", "--database", "postgresql://me@127.0.0.1/x?port=x"),
        ("run", "-f", "manifests", "--interval", "0"),
    ],
)
def test_bad_usage_exits_2(workspace, zone, arguments):
    workspace.write(zone.backend(), zone.record("web"))
    workspace.run(*arguments, expect=2)
    assert zone.stored() == {}


def test_manifests_from_the_environment_are_split_like_a_path(workspace, zone):
    workspace.write(zone.backend(), file="my backend.yaml")
    workspace.write(zone.record("web"))
    workspace.env["RECONCILER_MANIFESTS"] = "manifests/my backend.yaml:manifests/main.yaml"
    assert "Resources: 1" in workspace.run("validate", expect=0).stdout


def test_output_that_cannot_be_encoded_or_written_is_no_traceback(workspace, zone):
    workspace.write(zone.backend(), zone.record("web", "snow \N{SNOWMAN}", type="TXT"))
    workspace.env["PYTHONIOENCODING"] = "latin-1"
    assert "snow \\u2603" in workspace.run("plan", "-f", "manifests", expect=3).stdout
    workspace.program = ["sh", "-c", '"$0" "$@" >/dev/full', *workspace.program]
    assert "No space left" in workspace.run("schema").stderr


def test_an_unknown_home_or_a_huge_limit_is_no_traceback(workspace, zone):
    workspace.write(zone.backend(), zone.record("web"))
    missing = workspace.run("status", "--database", "sqlite:///~no-such-user/x", expect=1)
    assert "there is no database" in missing.stderr
    workspace.apply(expect=0)
    assert "created" in workspace.run("history", "--limit", 10**30, expect=0).stdout


def test_an_unknown_home_in_a_manifest_is_no_traceback(workspace):
    spec = {"provider": "kubernetes", "kubeconfig": "~no-such-user/config"}
    workspace.write(document("Backend", "cluster", spec))
    assert "Valid" in workspace.run("validate", "-f", "manifests", expect=0).stdout


def test_a_closed_stdin_is_an_empty_one(workspace):
    workspace.program = ["sh", "-c", '"$0" "$@" <&-', *workspace.program]
    assert "holds no manifest" in workspace.run("validate", "-f", "-", expect=2).stderr


def test_a_forgotten_owner_is_pointed_out(workspace, zone):
    workspace.write(zone.backend(), zone.record("web"))
    workspace.apply("--owner", "me", expect=0)
    assert workspace.plan("--owner", "other", expect=1).stderr == ""
    assert "see --owner me" in workspace.plan(expect=1).stderr
    assert "see --owner me" in workspace.apply(expect=1).stderr


def test_plan_and_status_read_sqlite_without_sqlalchemy(workspace, zone):
    workspace.write(zone.backend(), zone.record("web"))
    workspace.apply(expect=0)
    workspace.env["PYTHONPROFILEIMPORTTIME"] = "1"
    for result in (workspace.plan(expect=0), workspace.status()):
        assert result.statuses == {"DnsRecord/web": "Synced"}
        assert "sqlite3" in result.stderr and "sqlalchemy" not in result.stderr
    (workspace.directory / ".reconciler/state.db").write_text("no database" * 100)
    assert "is unusable: file is not a database" in workspace.plan(expect=1).stderr


def test_an_unconfirmed_destroy_changes_no_state(workspace, zone):
    workspace.write(zone.backend(), zone.record("web"))
    workspace.apply(expect=0)
    before = workspace.run("state", "export", expect=0).stdout
    workspace.write(zone.backend(endpoints=[f"http://127.0.0.1:{free_port()}"]), zone.record("web"))
    workspace.run("destroy", "-f", "manifests", expect=4)
    workspace.write(zone.backend(), zone.record("web", lifecycle={"mode": "observe"}))
    workspace.run("destroy", "-f", "manifests", expect=0)
    assert workspace.run("state", "export", expect=0).stdout == before


def test_the_preview_of_destroy_does_not_call_a_declared_resource_undeclared(workspace, zone):
    kept = zone.record("kept", lifecycle={"onRemove": "keep"})
    workspace.write(zone.backend(), zone.record("web"), kept)
    workspace.apply(expect=0)
    assert workspace.run("destroy", "-f", "manifests", expect=1).stdout.splitlines()[:2] == [
        f"< release DnsRecord/kept (kept.{zone.name}/A): "
        "the object is kept and only our mark is removed",
        f"- delete DnsRecord/web (web.{zone.name}/A)",
    ]


def test_a_change_of_type_counts_as_one_replace(workspace, zone):
    workspace.write(zone.backend(), zone.record("web"), zone.record("old"))
    workspace.apply(expect=0)
    workspace.write(zone.backend(), zone.record("web", "example.org", type="CNAME"))
    summary = workspace.run("plan", "-f", "manifests", expect=3).stdout.splitlines()[-1]
    assert summary.startswith("1 to replace, 1 to delete. ")


def test_help_and_usage_errors_are_plain_text(workspace):
    lines = workspace.run("apply", "--help", expect=0).stdout.splitlines()
    assert ["-y,", "--yes", "Do", "not", "ask."] in [line.split() for line in lines]
    refused = workspace.run("status", "--owner", "Not_Valid", expect=2).stderr
    assert refused.endswith("an owner is 1 to 32 of a-z, 0-9 and -\n")


def test_records_stay_in_place_when_a_zone_is_added_around_them(workspace, zone):
    records = zone.record("web"), zone.record("api.web", lifecycle={"protect": True})
    workspace.write(zone.backend(), *records, zone.record("old"))
    workspace.apply(expect=0)
    before = zone.etcd.items(f"{zone.path}web")
    workspace.write(zone.backend(zones=[zone.name, f"web.{zone.name}"]), *records)
    actions = {"DnsRecord/web": "none", "DnsRecord/api.web": "none", "DnsRecord/old": "delete"}
    assert workspace.plan(expect=3).actions == actions
    assert workspace.apply("--yes", expect=0).actions == actions
    assert zone.stored() == before

    workspace.write(zone.backend(zones=[zone.name, f"web.{zone.name}"]))
    assert workspace.apply("--yes", expect=1).statuses["DnsRecord/api.web"] == "Held"


@pytest.mark.parametrize("way", ["inner zone", "other address"])
def test_records_stay_in_place_when_they_move_to_a_second_backend_of_their_etcd(
    workspace, zone, way
):
    def records(backend):
        return (zone.record(f"r{n}.in", backend=backend) for n in range(12))

    workspace.write(zone.backend(), *records("internal"))
    workspace.apply(expect=0)
    before = zone.stored()
    spec = {"zones": [f"in.{zone.name}"]}
    if way == "other address":
        spec = {"endpoints": [zone.etcd.url.replace("127.0.0.1", "localhost")]}
    backends = zone.backend(), zone.backend("second", **spec)
    workspace.write(*backends, *records("second"))
    assert set(workspace.plan(expect=0).actions.values()) == {"none"}
    workspace.apply("--yes", "--allow-mass-delete", expect=0)
    assert zone.stored() == before

    workspace.write(*backends)
    workspace.apply("--yes", "--allow-mass-delete", expect=0)
    assert zone.stored() == {}


def test_a_record_stays_in_place_when_it_is_renamed_as_it_moves(workspace, zone):
    workspace.write(zone.backend(), zone.record("old", host="web.in"))
    workspace.apply(expect=0)
    before = zone.stored()
    inner = zone.backend("inner", zones=[f"in.{zone.name}"])
    workspace.write(zone.backend(), inner, zone.record("new", host="web.in", backend="inner"))
    assert workspace.apply("--yes", expect=0).actions == {"DnsRecord/new": "none"}
    assert zone.stored() == before


def test_of_two_views_of_a_name_only_the_one_that_is_removed_goes(workspace, zone):
    backends = zone.backend(), zone.backend("second", prefix=f"/{zone.name}")
    outside = zone.record("outside", host="web", backend="second")
    workspace.write(*backends, zone.record("web", backend="internal"), outside)
    workspace.apply(expect=0)
    workspace.write(*backends, outside)
    workspace.apply("--yes", expect=0)
    assert (len(zone.stored()), len(zone.etcd.items(f"/{zone.name}/"))) == (0, 1)


def test_a_record_that_moves_to_another_place_leaves_the_old_one(workspace, zone):
    workspace.write(zone.backend(), zone.record("web"))
    workspace.apply(expect=0)
    second = zone.backend("second", prefix=f"/{zone.name}")
    workspace.write(zone.backend(), second, zone.record("web", backend="second"))
    workspace.apply("--yes", expect=0)
    assert (len(zone.stored()), len(zone.etcd.items(f"/{zone.name}/"))) == (0, 1)


def test_help_loads_no_database_or_provider_library():
    probe = (
        "import sys; from reconciler.cli import app\n"
        "try: app(['--help'])\n"
        "except SystemExit: print(*sys.modules, file=sys.stderr)"
    )
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stderr
    heavy = {"sqlalchemy", "alembic", "psycopg", "httpx", "dns", "pydantic", "reconciler.providers"}
    assert "reconciler.cli" in loaded.split()
    assert not heavy & set(loaded.split())
