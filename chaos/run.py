"""Rounds of overlapping faults under the checker's eye, each followed by a quiet checkpoint."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from random import Random

from chaos import on_call
from chaos.author import Author
from chaos.backends.access import ROOT
from chaos.checker import Checker
from chaos.faults import hands
from chaos.faults.deck import IN_TURN, Kind
from chaos.faults.scene import Scene
from chaos.journal import Finding, Journal, Missed
from chaos.lab import Backend, Lab
from chaos.resource import ZONE_BACKEND
from chaos.vitals import Vitals
from testbed.waiting import eventually

_AT_ONCE = 4
_SWEEP_SECONDS = 0.3
_CHORES_SECONDS = 1
_CONVERGE_SECONDS = 120


class Run:
    def __init__(self, lab: Lab, seed: int, size: int = 50) -> None:
        self.lab = lab
        self.random = Random(seed)
        self.journal = Journal(lab.workspace.directory / "journal.log")
        self.author = Author(lab, self.journal, size)
        self.checker = Checker(lab, self.author, self.journal)
        self.vitals = Vitals(lab)

    def begin(self) -> None:
        self.author.begin(self.random)
        if complaint := self.lab.root.by_hand(self.author.module(), "apply", "-auto-approve"):
            raise RuntimeError(complaint)
        hands.fill_zone(self._scene(self.lab.backends[ZONE_BACKEND]))
        for name, backend in self.lab.backends.items():
            hands.move_in(self._scene(backend))
            # Nothing tells a stranger's role from ours.
            for _ in range({"roles": 0, ROOT: 0, "helm": 1}.get(name, 2)):
                hands.squat(self._scene(backend))
        for replica in self.lab.replicas:
            replica.daemon.start(wait=False)
        for replica in self.lab.replicas:
            eventually(
                lambda d=replica.daemon: d.ready() and d.get("/readyz").is_success,
                timeout=_CONVERGE_SECONDS,
            )
        self._converge()

    def play(self, kinds: Sequence[Kind]) -> None:
        """One round. The foreign objects on our keys leave first, and new ones come with it."""
        for backend in self.lab.backends.values():
            hands.withdraw(self._scene(backend))
        with _repeating(self._watch, _SWEEP_SECONDS):
            self._storm(kinds)
        self.checkpoint()

    def checkpoint(self) -> None:
        # Once these have landed, no backend is still working from an earlier revision.
        for backend in self.lab.backends:
            with suppress(Missed):
                self.author.change(self.random, backend)
        self._converge()

    def check_replicas(self) -> None:
        for replica in self.lab.replicas:
            if not replica.daemon.running:
                self.journal.report(Finding.CRASH, f"replica {replica.name} ended by itself")
            if "Traceback (most recent call last)" in replica.daemon.log():
                self.journal.report(Finding.CRASH, f"replica {replica.name} logged a traceback")

    def _converge(self) -> None:
        self.journal.note("checkpoint")
        with _repeating(self._do_chores, _CHORES_SECONDS):
            self.checker.checkpoint(_CONVERGE_SECONDS)
        self.check_replicas()
        self.journal.note("checkpoint over")

    def _storm(self, kinds: Sequence[Kind]) -> None:
        backends = list(self.lab.backends.values())
        with ThreadPoolExecutor(1) as in_turn, ThreadPoolExecutor(_AT_ONCE) as at_once:
            turns: list[Future[None]] = []
            others: list[Future[None]] = []
            for kind in kinds:
                scene = self._scene(self.random.choice(backends))
                if kind in IN_TURN:
                    turns.append(in_turn.submit(self._strike, kind, scene))
                else:
                    # The quick faults must not run out while slow ones are still to come.
                    wait(turns[:-2])
                    others.append(at_once.submit(self._strike, kind, scene))
                    wait(others[: -3 * _AT_ONCE])
        for fault in (*turns, *others):
            fault.result()

    def _scene(self, backend: Backend) -> Scene:
        """Each fault has its own seed, so that what it draws depends on no other's timing."""
        random = Random(self.random.getrandbits(64))
        return Scene(self.lab, self.author, self.checker, self.journal, random, backend)

    def _strike(self, kind: Kind, scene: Scene) -> None:
        self.journal.note(f"begins: {kind.name} ({scene.backend.access.name})")
        try:
            kind.strike(scene)
        except Missed:
            self.journal.count(kind.name, struck=False)
        else:
            self.journal.count(kind.name, struck=True)
        scene.linger(0, 0.4)

    def _watch(self) -> None:
        self.checker.sweep()
        self.vitals.sample()

    def _do_chores(self) -> None:
        on_call.approve_holds(self.lab, self.journal)
        on_call.settle_instances(self.lab, self.author, self.journal)
        on_call.delete_strays(self.lab, self.checker, self.journal)


@contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    over = threading.Event()

    def repeat() -> None:
        while not over.is_set():
            action()
            over.wait(seconds)

    with ThreadPoolExecutor(1) as pool:
        repeated = pool.submit(repeat)
        try:
            yield
        finally:
            over.set()
        repeated.result()
