"""With every pass forced into threads, two backends converge and no thread sees live state."""

import math
import threading
from contextlib import closing
from dataclasses import fields
from types import SimpleNamespace

import anyio

from reconciler.engine.commands.apply import apply
from reconciler.engine.commands.job import Job
from reconciler.engine.state.cache import StateCache
from reconciler.engine.threads import in_store
from reconciler.planning.context import Policy
from reconciler.store import schema
from reconciler.store.database import Database
from tests.simulation.manifests import output, record
from tests.simulation.scheduler import current


def loop_only(records, trespasses):
    """The same dictionary, which notes each use from another thread."""

    def checked(name):
        def method(self, *arguments):
            if threading.current_thread() is not threading.main_thread():
                trespasses.append(name)
            return getattr(dict, name)(self, *arguments)

        return method

    names = ("__getitem__", "__contains__", "__iter__", "get", "keys", "values", "items")
    return type("LoopOnly", (dict,), {name: checked(name) for name in names})(records)


def test_a_long_chain_across_two_backends(it, tmp_path, monkeypatch):
    def apply_watched(self, edits):
        for name in (each.name for each in fields(self.state)):
            if type(records := getattr(self.state, name)) is dict:
                setattr(self.state, name, loop_only(records, trespasses))
        usual(self, edits)

    async def run():
        current.set(SimpleNamespace(gates=math.inf, saw_repointing=False))
        return await apply(Job(it.revision, Policy("us", allow_mass_delete=True)), database, print)

    trespasses, usual = [], StateCache._apply
    monkeypatch.setattr(StateCache, "_apply", apply_watched)
    monkeypatch.setattr("reconciler.engine.threads._INLINE_UP_TO", -1)
    for module in ("cache", "lease"):
        monkeypatch.setattr(f"reconciler.engine.state.{module}.in_store", in_store)
    sides = ("east", "west")
    chain = [
        record(f"c{n}", backend=sides[n % 2], value=output(f"Record/c{n - 1}"))
        for n in range(1, 20)
    ]
    bulk = [record(f"r{n}", backend=sides[n % 2]) for n in range(60)]
    with closing(Database(f"sqlite:///{tmp_path}/state.db")) as database:
        schema.migrate(database)
        for documents in ([record("c0"), *chain, *bulk], []):
            it.declare(*documents)
            assert anyio.run(run).exit_code(preview=False) == 0
            assert len(it.east.things) + len(it.west.things) == len(documents)
    assert trespasses == []
