"""What the manual leaves to a person. Any other hold or leftover stays, and becomes a finding."""

from collections.abc import Sequence

from chaos.author import Author
from chaos.backends.access import OWNER, ROOT, Found
from chaos.checker import Checker
from chaos.journal import Journal
from chaos.lab import Lab

# Many removals in a few minutes, many roles dropped by hand, and a stranger's set that an exclusive
# zone finds when its emptied file is back. Edits can add up during an outage. All are meant here.
_APPROVED = ("MassDelete", "MassUpdate", "ManyVanished", "Preexisting")
_IN_DOUBT = ("CreateInDoubt", "NotInState")


def approve_holds(lab: Lab, journal: Journal) -> None:
    for reason in _APPROVED:
        _approve(lab, journal, reason, lab.database.held(reason))


def settle_instances(lab: Lab, author: Author, journal: Journal) -> None:
    """Look whether a role that the root's state lacks exists, and do as the manual says."""
    access, prefix = lab.backends[ROOT].access, f"TerraformInstance/{ROOT}/"
    declared = {each.address for each in author.resources.values()}
    for reason in _IN_DOUBT:
        for address in (each for each in lab.database.held(reason) if each.startswith(prefix)):
            instance = address.removeprefix(prefix)
            found = next((f for f in access.read() if f.key == f"{ROOT}/{instance}"), None)
            if found and address in declared:
                complaint = lab.root.by_hand(author.module(), "import", instance, found.name)
                journal.note(f"imports {instance}: {complaint or 'done'}")
                journal.chores["instances imported"] += not complaint
                continue
            if found:
                journal.note(f"deletes {found}, whose create was in doubt")
                access.delete(found)
            _approve(lab, journal, reason, [address])
    # A role that is no longer in the HCL and reads as gone leaves the state on a person's word.
    there = {f"TerraformInstance/{found.key}" for found in access.read()}
    held = lab.database.held("Occupied")
    _approve(lab, journal, "Occupied", [a for a in held if a.startswith(prefix) and a not in there])


def delete_strays(lab: Lab, checker: Checker, journal: Journal) -> None:
    """Delete what is undeclared and was lost with a restored backup, once the product reports it.

    A plugin cannot list its objects, so a role needs no report. Such a role also goes if it
    has the name to which another cannot be renamed.
    """
    if not checker.forgotten:
        return
    with checker.lock:
        reported, rows = lab.database.strays(), lab.database.rows()
        for found in (*checker.undeclared(), *_roles_in_the_way(lab)):
            lost = found.owner == OWNER and found.key in checker.forgotten - rows.keys()
            if lost and (found.key in reported or not found.markable):
                journal.note(f"deletes the stray {found}")
                checker.heirlooms.pop(found.subject, None)
                lab.backends[found.backend].access.clear(found)
                journal.chores["strays deleted"] += 1


def _approve(lab: Lab, journal: Journal, reason: str, held: Sequence[str]) -> None:
    if held:
        result = lab.workspace.run("approve", "--yes", f"--reason={reason}", *held)
        journal.note(f"approves {reason} of {', '.join(held)}: {result.stderr or 'done'}")
        journal.chores[f"{reason} approved"] += not result.code


def _roles_in_the_way(lab: Lab) -> list[Found]:
    said = " ".join(entry.get("message", "") for entry in lab.database.entries().values())
    roles = lab.backends["roles"].access.read()
    return [each for each in roles if f'role "{each.name}" already exists' in said]
