"""`state export`, `state import` and `migrate`."""

import json
import sqlite3
from contextlib import closing

from testbed.command import Workspace


def test_state_moves_from_sqlite_to_postgres_and_back(tmp_path, zone, postgres_url):
    spaces = [
        Workspace(tmp_path / "a"),
        Workspace(tmp_path / "b", postgres_url),
        Workspace(tmp_path / "c"),
    ]
    spaces[0].write(
        zone.backend(), zone.record("web"), zone.record("db", lifecycle={"protect": True})
    )
    spaces[0].apply(expect=0)
    export = spaces[0].run("state", "export", expect=0).stdout
    for space in spaces[1:]:
        space.run("state", "import", "-", stdin=export, expect=0)
        assert space.run("state", "export", expect=0).stdout == export
    spaces[1].run("state", "import", "-", stdin=export, expect=0)
    assert spaces[1].run("state", "export", expect=0).stdout == export, (
        "a second import adds nothing"
    )

    spaces[1].write(zone.backend())
    assert spaces[1].apply("--yes", expect=1).statuses["DnsRecord/db"] == "Held"
    assert zone.hosts().keys() == {"db"}


def test_an_import_says_when_its_owner_does_not_become_the_default(tmp_path, zone):
    old, new = Workspace(tmp_path / "old"), Workspace(tmp_path / "new")
    for space in (old, new):
        space.write(zone.backend())
        space.apply(expect=0)
    export = old.run("state", "export", expect=0)
    note = new.run("state", "import", "-", stdin=export.stdout, expect=0).stderr
    assert note.endswith(f"pass --owner {export.json['default_owner']}\n")
    assert old.run("state", "import", "-", stdin=export.stdout, expect=0).stderr == ""


def test_commands_on_the_whole_database_speak_json_too(workspace):
    def json_of(*arguments, stdin=""):
        return workspace.run(*arguments, "-o", "json", stdin=stdin, expect=0).json

    assert [json_of("migrate"), json_of("migrate")] == [{"migrated": True}, {"migrated": False}]
    export = json.dumps(json_of("state", "export"))
    assert json_of("state", "import", "-", stdin=export) == {"added": 0, "owners": []}
    assert "$schema" in json_of("schema")


def test_a_bad_export_does_not_even_create_a_database(workspace):
    newer = json.dumps({"format": "reconciler-state", "version": 2})
    for text, cause in ((newer, "from a newer release"), (newer[:-3], "not a complete export")):
        (workspace.directory / "state.json").write_text(text)
        assert cause in workspace.run("state", "import", "state.json", expect=2).stderr
    assert "cannot be read" in workspace.run("state", "import", "missing.json", expect=2).stderr
    assert not (workspace.directory / ".reconciler").exists()


def test_a_database_from_a_newer_release_is_left_alone(workspace, zone):
    workspace.write(zone.backend(), zone.record("web"))
    workspace.run("migrate", expect=0)
    file = workspace.directory / ".reconciler/state.db"
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = file.read_bytes()
    manifests = ("-f", "manifests")
    daemon = ("run", *manifests, "--listen", "127.0.0.1:0")
    for arguments in (
        ("migrate",),
        ("status",),
        ("plan", *manifests),
        ("apply", *manifests),
        daemon,
    ):
        assert "newer release" in workspace.run(*arguments, expect=1).stderr
    assert file.read_bytes() == before
    assert zone.stored() == {}


def test_a_file_that_is_no_database_is_left_alone(workspace):
    file = workspace.directory / "notes.txt"
    file.write_text("not a database\n" * 100)
    workspace.database = "sqlite:///notes.txt"
    assert "not a database" in workspace.run("migrate", expect=1).stderr
    assert file.read_text() == "not a database\n" * 100
