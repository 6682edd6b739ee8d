"""Finds the objects that a root's creates would overwrite, as Vault's and S3's do unasked."""

from collections.abc import Mapping

from reconciler.model.secrets import texts_in
from reconciler.providers import Unknown
from reconciler.providers.opentofu.formats import Change, Plan
from reconciler.providers.support.terraform import LIKELY_IDS

OCCUPIED = Unknown(
    "Exists",
    "an object with its name exists, differs, and is not in the state; correct the name, "
    "add an `import` block, or approve to create it all the same",
    seems_absent=True,
)


def likely_id(change: Change) -> str:
    """Return the id under which a create's object would probably be imported, if any."""
    names = ((change.after or {}).get(name) for name in LIKELY_IDS)
    return next((name for name in names if name and isinstance(name, str)), "")


def occupied_in(plan: Plan, guesses: Mapping[str, str]) -> set[str]:
    """Return the addresses at which a plan that imports the guessed ids has found other texts."""
    return {
        each.address
        for each in plan.resource_changes
        if each.address in guesses and _differs(each.change, guesses[each.address])
    }


def _differs(change: Change, id_: str) -> bool:
    before, after = change.before or {}, change.after or {}
    # Some types read what does not exist as an object with nothing but a name.
    others = (text for name in after if after[name] for text in texts_in(before.get(name)))
    ours = set(texts_in(after))
    return id_ in map(before.get, LIKELY_IDS) and any(text and text not in ours for text in others)
