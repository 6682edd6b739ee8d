from tests.simulation.exploring import explore
from tests.simulation.mutants import hunt


def test_no_history_of_edits_and_faults_breaks_a_rule():
    assert explore(0, histories=30) > 500


def test_an_engine_that_stores_no_intent_is_caught():
    assert hunt("no intent", [0]) == ("nothing is forgotten while it may exist", 0)
