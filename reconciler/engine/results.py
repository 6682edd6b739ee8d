"""The report of a run that wrote: the status that was reached, and the action that was done."""

from reconciler.engine.fleet import Fleet
from reconciler.model.frozen import replace
from reconciler.model.state import BackendState, Entry
from reconciler.model.status import Action, Status
from reconciler.planning.report import Report, entries_of, report


def what_was_done(fleet: Fleet) -> Report:
    state = fleet.shared.ledger.state.copy()
    _void_unreached(fleet, state.entries, state.backends)
    written = {id: each for site in fleet.sites.values() for id, each in site.written.items()}
    entries = []
    for entry in entries_of(state):
        first, landed = written.pop(entry.id, (None, False))
        if first and (landed or entry.status is Status.SYNCED):
            entry = replace(entry, action=first.action, diff=first.diff)
        elif entry.action is not Action.NONE:
            entry = replace(entry, action=Action.NONE)
        entries.append(entry)
    for first, _ in written.values():
        reason = "Released" if first.action is Action.RELEASE else "Deleted"
        entries.append(replace(first, status=Status.SYNCED, reason=reason, message=""))
    return report(entries, state.backends, fleet.shared.policy.selectors)


def _void_unreached(
    fleet: Fleet, entries: dict[str, Entry], backends: dict[str, BackendState]
) -> None:
    """A run that was cut short must not pass off what an earlier one stored as its own result."""
    message = "the run ended before the backend had answered"
    for name, backend in fleet.shared.revision.backends.items():
        if name in fleet.sites and fleet.sites[name].passes:
            continue
        before = backends.get(name) or BackendState(name, backend.provider_name)
        backends[name] = replace(before, up=False, message=message)
        for address, manifest in fleet.shared.revision.resources.items():
            if manifest.backend.name == name:
                entries.setdefault(address, Entry(address, name, Status.UNKNOWN))
        for id, entry in entries.items():
            if entry.backend == name:
                entries[id] = replace(
                    entry, status=Status.UNKNOWN, reason="Timeout", message=message
                )
