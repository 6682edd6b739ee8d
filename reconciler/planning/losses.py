"""Which losses need a person. It is the same for every provider and every sort of write."""

from collections.abc import Collection, Sequence

from reconciler.model.assessment import Update
from reconciler.model.lifecycle import Lifecycle
from reconciler.model.loss import MASS_COUNT, MASS_SHARE, Content, Loss, is_mass
from reconciler.model.status import Action, Reason
from reconciler.planning.context import Observed

Objection = tuple[str, str]

_NAMED = 5


def hazard_of(observed: Observed) -> str:
    """Return why the write needs a person whatever its lifecycle says, if it does."""
    causes = (observed.hazard, *(loss.hazard for loss in observed.losses))
    return _some(dict.fromkeys(filter(None, causes)), "; ")


def data_objection(observed: Observed, lifecycle: Lifecycle, action: Action) -> Objection | None:
    """Object to losing data, and to replacing what is not known to hold none."""
    if lifecycle.protect is False:
        return None
    if data := [loss.id for loss in observed.losses if loss.holds_data]:
        return Reason.PROTECTED, f"the {action} would delete data: {_some(data)}"
    replaced = (loss for loss in observed.losses if loss.remade or action is Action.REPLACE)
    if unknown := [loss.id for loss in replaced if loss.content is Content.UNKNOWN]:
        return (
            Reason.PROTECTED,
            f"the {action} would delete what may hold data: {_some(unknown)}; "
            "if it holds none, set lifecycle.protect: false",
        )
    return None


def mass_objection(observed: Observed) -> Objection | None:
    """Object to one write that deletes much of what its object manages, as an upgrade can."""
    lost = _counted(observed.losses, observed.pair.key)
    assessment = observed.assessment
    before, after = assessment.members if isinstance(assessment, Update) else (lost, None)
    if lost and after == 0:
        return Reason.MASS_DELETE, "it would be left with no objects"
    if is_mass(lost, before):
        share = f"more than {MASS_COUNT}, and more than {MASS_SHARE:.0%}"
        return Reason.MASS_DELETE, f"{lost} of its objects would be deleted, which is {share}"
    return None


def _counted(losses: Sequence[Loss], own: str | None) -> int:
    return sum(not (loss.remade or loss.follows) and loss.id != own for loss in losses)


def _some(names: Collection[str], separator: str = ", ") -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return separator.join(list(names)[:_NAMED]) + more
