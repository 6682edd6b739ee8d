"""A provider may give each kind a handler of its own. Handlers run on the event loop alone."""

import sqlite3
from contextlib import closing
from typing import ClassVar

import anyio
import pytest

from reconciler import providers as api
from reconciler.engine.commands.apply import apply
from reconciler.engine.commands.job import Job
from reconciler.manifests.loader import Loader
from reconciler.model.errors import ReconcilerError
from reconciler.planning.context import Policy
from reconciler.store import schema
from reconciler.store.database import Database


class Settings(api.Fields):
    path: str


class Named(api.Fields):
    name: str


class Rows(api.Kind):
    """The rows of one table of SQLite, whose connection refuses other threads."""

    Spec = Named
    table: ClassVar[str]

    def __init__(self, connection):
        self._run = connection.execute
        self._run(f"create table if not exists {self.table} (key primary key, mark)")

    @classmethod
    def declare(cls, placement, spec):
        return [api.Target("", f"{cls.table}/{spec.name}", spec, {})]

    async def inventory(self, scope, like=()):
        rows = self._run(f"select key, mark from {self.table}")
        return {key: api.Present(key, mark, api.Mark.find(mark)) for key, mark in rows}

    async def observe(self, scope, probes, *, whole):
        found = await self.inventory(scope)
        return {key: found.get(key, api.Absent()) for key in probes}

    async def assess(self, scope, puts, *, thorough):
        return [api.Equal() if put.live else api.Update() for put in puts]

    async def write(self, scope, changes):
        for (step,) in changes:
            self._run(f"delete from {self.table} where key = ?", [step.key])
            if isinstance(step, api.Put):
                self._run(f"insert into {self.table} values (?, ?)", [step.key, str(step.mark)])
        return [api.Done() for _ in changes]

    def outputs(self, live, wanted):
        (row,) = self._run(f"select rowid from {self.table} where key = ?", [live.body]).fetchone()
        return {"row": row}


class Users(Rows):
    table = "users"


class Teams(Rows):
    table = "teams"


class Directory(api.BaseProvider):
    Config = Settings
    kinds: ClassVar = {"User": Users, "Team": Teams}

    def __init__(self, config, context):
        super().__init__(config, context)
        self._connection = sqlite3.connect(config.path, isolation_level=None)
        self._connection.execute("pragma synchronous = off")
        self._handlers = {name: kind(self._connection) for name, kind in self.kinds.items()}

    @classmethod
    def locators(cls, config):
        return {"": config.path}

    def handler(self, kind):
        return self._handlers[kind]

    async def aclose(self):
        self._connection.close()


def load(directory, provider, *resources):
    head = "apiVersion: reconciler/v1\nkind: {}\nname: {}\nspec: {}\n"
    spec = {"provider": "directory", "path": str(directory / "directory.db")}
    documents = [head.format("Backend", "main", spec)]
    documents += (head.format(kind, name, {"name": name}) for kind, name in resources)
    (directory / "all.yaml").write_text("---\n".join(documents))
    return Loader([str(directory / "all.yaml")], {"directory": lambda: provider}).load()


def applied(directory, *resources):
    """The exit code, and how many rows each table then has."""
    job = Job(load(directory, Directory, *resources), Policy("us"))
    with closing(Database(f"sqlite:///{directory}/state.db")) as database:
        schema.migrate(database)
        code = anyio.run(apply, job, database, print).exit_code(preview=False)
    with closing(sqlite3.connect(directory / "directory.db")) as connection:
        counts = "select (select count(*) from users), (select count(*) from teams)"
        return code, *connection.execute(counts).fetchone()


def test_each_kind_is_written_and_pruned_by_its_own_handler(tmp_path):
    assert applied(tmp_path, ("User", "a"), ("User", "b"), ("Team", "a")) == (0, 2, 1)
    assert applied(tmp_path, ("User", "a"), ("Team", "b"), ("Team", "c")) == (0, 1, 2)


def test_a_pass_that_is_large_enough_for_a_thread_still_calls_handlers_on_the_loop(tmp_path):
    assert applied(tmp_path, *(("User", f"u{n}") for n in range(1001))) == (0, 1001, 0)


def test_a_guard_that_would_never_be_called_is_refused(tmp_path):
    guarded = type("Guarded", (Users,), {"hazard": lambda self, scope, key, live: "in use"})
    provider = type("Old", (Directory,), {"kinds": {"User": guarded}})
    with pytest.raises(ReconcilerError, match="`losses`"):
        load(tmp_path, provider, ("User", "a"))
