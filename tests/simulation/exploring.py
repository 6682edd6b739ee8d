"""Runs the state machine from a seed."""

from hypothesis import HealthCheck, Phase, Verbosity, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.simulation.installation import scratch_installation
from tests.simulation.machine import Simulation

MOVES_PER_HISTORY = 50


def explore(number, histories, *, shrink=False, quiet=False):
    """Gives the number of moves. Raises for a broken rule, with the moves that led to it."""
    with scratch_installation() as installation:
        machine = type("Simulation", (Simulation,), {"installation": installation, "steps": 0})
        options = settings(
            max_examples=histories,
            stateful_step_count=MOVES_PER_HISTORY,
            phases=[Phase.generate, *[Phase.shrink] * shrink],
            verbosity=Verbosity.quiet if quiet else Verbosity.normal,
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(seed(number)(machine), settings=options)
        return machine.steps
