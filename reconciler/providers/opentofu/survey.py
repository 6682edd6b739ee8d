"""What one plan and its state say of each instance. A `Survey` shows no secret."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from secrets import token_hex
from typing import Any

from reconciler.model import pointer
from reconciler.model.address import PART
from reconciler.model.digest import digest
from reconciler.model.loss import is_mass
from reconciler.model.secrets import mask, texts_in
from reconciler.model.value import Value
from reconciler.providers import Action, BackendError, Difference, Target, Unknown, replace
from reconciler.providers.opentofu.formats import Change, Plan, ResourceChange, Schemas, State
from reconciler.providers.opentofu.masking import Masker, is_marked, variables_of
from reconciler.providers.opentofu.occupants import likely_id
from reconciler.providers.opentofu.resends import resend_override
from reconciler.providers.opentofu.spec import RootSpec
from reconciler.providers.opentofu.tofu import INVALID
from reconciler.providers.opentofu.updates import lost_data, removed_secrets
from reconciler.providers.support.terraform import is_most_of_type

# The member that stands for the state itself and its outputs. An instance's address has a dot.
STATE = "state"

_ACTIONS: Mapping[tuple[str, ...], Action] = {
    ("no-op",): Action.NONE,
    ("create",): Action.CREATE,
    ("update",): Action.UPDATE,
    ("forget",): Action.UPDATE,
    ("delete",): Action.DELETE,
}
_FILES = ("local_file", "local_sensitive_file")
# Never stored, so that a stored version is of no help in guessing a secret output.
_SALT = token_hex(16)


class Instance(Value):
    name: str
    """Its part of the member's address."""
    address: str
    """In Terraform."""
    action: Action
    identity: str = ""
    """A digest of its stored id, salted with the state's lineage. The id may be a secret."""
    diff: tuple[Difference, ...] = ()
    gone: bool = False
    """It is in the state, and its plugin reads nothing."""
    objection: Unknown | None = None
    """Why it cannot be taken to be gone."""
    named: bool = False
    """It is gone and its id is made of configured values, so a create makes no second object."""
    accepted: bool = False
    """Its author accepts a second object."""
    likely_id: str = ""
    """Of a first create. It is no secret."""
    importing: bool = False
    importable: bool = False
    """The id of its new object can be stored, and an import would not lose a generated secret."""
    misplaced: Unknown | None = None
    """Why its change comes only from tofu's running on a copy of the module."""
    hazard: str = ""
    """Why its update or delete waits for a person, protected or not."""
    namesakes: tuple[str, ...] = ()
    """The instances that are to be deleted, and have the name that its create needs."""
    lost: tuple[str, ...] = ()
    """The attributes of which its update drops data."""
    notes: tuple[str, ...] = ()
    outputs: str = ""
    """For the state, a salted digest of them, so that new ones make it another target."""

    def covers(self, planned: "Instance") -> bool:
        """Whether the guards, in passing this, have passed the same instance of a later plan.

        A hazard may have gone, since that plan can leave out the instance that caused it.
        """
        return self._decided == planned._decided and planned.hazard in ("", self.hazard)

    @property
    def _decided(self) -> tuple[object, ...]:
        return (self.action, self.identity, self.gone, self.importing, self.lost, self.misplaced)

    @property
    def creates(self) -> bool:
        return self.action in (Action.CREATE, Action.REPLACE)


class Survey(Value):
    unshown = ("secret_outputs",)

    lineage: str
    """A digest. It is empty if the state is missing, or holds no instance."""
    source: str
    """A digest of the files and of the settings that are not secret."""
    instances: Mapping[str, Instance]
    """By name, with `STATE`."""
    outputs: Mapping[str, Any]
    secret_outputs: Mapping[str, Any]
    override: str
    """HCL to add for an apply that creates."""

    @property
    def keeps_nothing(self) -> bool:
        """Whether the state holds instances, and the HCL has none of them."""
        stored = (each for each in self.instances.values() if each.identity)
        return {each.action for each in stored} == {Action.DELETE}

    @property
    def gone(self) -> set[str]:
        return {name for name, each in self.instances.items() if each.gone}


def survey(
    plan: Plan,
    state: State,
    schemas: Schemas,
    root: Target[RootSpec],
    files: str,
    masker: Masker,
    copy: str,
) -> Survey:
    """`files` is their digest, and `copy` the name of the directory that tofu ran in."""
    masker.learn(plan)
    exposed = _check_variables(plan, root)
    masker.hides_text = bool(exposed)
    reader = _Reader(plan, state, schemas, root.body, masker)
    instances = reader.instances()
    for each in plan.resource_changes:
        if _name(each) in instances and (misplaced := _misplaced(each, copy)):
            instances[_name(each)] = replace(instances[_name(each)], misplaced=misplaced)

    public, secret = {}, {}
    for name, output in state.outputs.items():
        value, planned = output.get("value"), plan.output_changes.get(name)
        sensitive = output.get("sensitive") or (planned and planned.after_sensitive)
        if sensitive or not masker.is_public(value):
            secret[name] = value
        else:
            public[name] = value
    notes = [
        f"var.{name} gets a secret and is not `sensitive`, so all text is masked"
        for name in exposed
    ]
    notes += [f"these outputs are secret: {', '.join(sorted(secret))}"] * bool(secret)

    # The outputs of an instance that is about to change are no drift of their own.
    settled = all(each.action is Action.NONE for each in instances.values())
    outputs = plan.output_changes.items() if settled else ()
    changed = {name: change for name, change in outputs if change.actions != ("no-op",)}
    instances[STATE] = Instance(
        STATE,
        "",
        Action.UPDATE if changed else Action.NONE,
        diff=tuple(d for name, each in changed.items() for d in masker.diff(each, "output", name)),
        notes=tuple(notes),
        outputs=digest(_SALT, repr(public), repr(secret)),
    )
    lineage = state.lineage if reader.stored else ""
    settings = json.dumps(mask(root.fields, "", root.secret_fields), sort_keys=True)
    source = digest(lineage, files, settings)
    return Survey(
        lineage and digest(lineage), source, instances, public, secret, resend_override(plan)
    )


def confirmed(latest: Survey, earlier: Survey) -> Survey:
    """Return the later survey, in which only what both plans missed counts as gone."""
    once = Unknown("Unconfirmed", "it read as gone in one plan of two")
    doubted = {n: replace(latest.instances[n], objection=once) for n in latest.gone - earlier.gone}
    return replace(latest, instances={**latest.instances, **doubted})


def _check_variables(plan: Plan, root: Target[RootSpec]) -> list[str]:
    """Return the variables that get a secret, and in which tofu does not trace it."""
    declared, given = variables_of(plan), root.body.vars
    if unknown := sorted(given.keys() - declared.keys()):
        raise BackendError(INVALID, f"vars: the module has no variable {', '.join(unknown)}")
    exposed = []
    for name in sorted(given):
        fed = (f for f in root.secret_fields if pointer.overlap(pointer.join(("vars", name)), f))
        secrets = {text for f in fed for text in texts_in(pointer.lookup(root.fields, f))}
        if secrets and not declared[name].get("sensitive"):
            exposed.append(name)
            keys = (f"{r.module_address} {r.index or ''}" for r in plan.resource_changes)
            if any(secret and secret in key for key in keys for secret in secrets):
                message = f"vars.{name} is secret, and so cannot be part of an instance's address"
                raise BackendError(INVALID, message)
    return exposed


class _Reader:
    def __init__(
        self, plan: Plan, state: State, schemas: Schemas, spec: RootSpec, masker: Masker
    ) -> None:
        self._schemas = schemas
        self._plan, self._state, self._spec, self._masker = plan, state, spec, masker
        self.stored = {place: (r, each.get("attributes")) for place, r, each in state.instances()}
        vanished = (r for r in plan.resource_drift if r.change.actions == ("delete",))
        self._vanished = {r.address: r for r in vanished if r.mode == "managed" and not r.deposed}
        self._changes = [r for r in plan.resource_changes if r.mode == "managed"]
        # One that is gone and no longer in the HCL has no change, and an apply would drop it.
        acted_on = {r.address for r in self._changes if r.change.actions != ("no-op",)}
        self._changes += (r for address, r in self._vanished.items() if address not in acted_on)
        self._gone = Counter(self._family(r) for r in self._changes if self._is_gone(r))
        self._all = Counter((r.type, r.provider) for r, _ in self.stored.values())

    def instances(self) -> dict[str, Instance]:
        found = {each.name: each for each in map(self._instance, self._changes)}
        for old, new in self._successors():
            block = f"moved {{ from = {old.address}, to = {new.address} }}"
            advice = f"if it was renamed, add a block that says so: {block}"
            if named := _has_name_of(old.change, new.change):
                hazard = f"{new.address} has the same name, and may be the same object; {advice}"
                found[_name(old)] = replace(found[_name(old)], hazard=hazard)
                if (successor := found[_name(new)]).creates:
                    namesakes = (*successor.namesakes, _name(old))
                    found[successor.name] = replace(successor, namesakes=namesakes)
            added = new.change.actions == ("create",) and not self._is_gone(new)
            if added and (named or _has_settings_of(old.change, new.change)):
                message = f"it looks like {old.address}, which is to be deleted; {advice}"
                objection = Unknown("MaybeRenamed", message, seems_absent=True)
                found[_name(new)] = replace(found[_name(new)], objection=objection)
        return found

    def _successors(self) -> Iterator[tuple[ResourceChange, ResourceChange]]:
        """Yield each delete with each instance of its type and provider that stays or comes."""
        staying = [each for each in self._changes if each.change.after]
        for old in self._changes:
            if old.change.actions == ("delete",) and not (old.deposed or self._is_gone(old)):
                families = (self._family(old), (old.type, ""))
                yield from ((old, new) for new in staying if self._family(new) in families)

    def _instance(self, resource: ResourceChange) -> Instance:
        change, address = resource.change, resource.address
        # What is not known to be harmless is taken to destroy.
        action = _ACTIONS.get(change.actions, Action.REPLACE)
        diff = self._masker.diff(_for_diff(change))
        if resource.previous_address:
            diff += (Difference("(address)", resource.previous_address, address),)
        if change.importing is not None or change.actions == ("forget",):
            imports = change.importing is not None
            diff += (Difference("(in the state)", not imports, imports),)
        if action is Action.NONE and diff:
            action = Action.UPDATE
        current = resource.place in self.stored and not resource.deposed
        attributes = self.stored[resource.place][1] if current else change.before
        stored_id = str(pointer.lookup(attributes, "/id") or "")
        gone = self._is_gone(resource)
        recreated = gone and action is Action.CREATE
        accepted = any(
            address == glob or fnmatchcase(address, glob) for glob in self._spec.recreate
        )
        named = recreated and is_made_of(stored_id, change.after)
        name, updates = _name(resource), change.actions == ("update",)
        hazard, guess = "", likely_id(change)
        if updates and (removed := removed_secrets(change, attributes)):
            hazard = (
                f"a plugin may leave the former {', '.join(removed)} in force, and not show it; "
                "declare a new one, or remove it by hand and approve"
            )
        return Instance(
            name,
            address,
            action,
            "" if attributes is None else digest(self._state.lineage, name, stored_id),
            diff,
            gone,
            self._objection(resource, accepted or named) if recreated else None,
            named,
            accepted,
            guess if action is Action.CREATE and not gone and self._masker.is_public(guess) else "",
            importing=change.importing is not None,
            importable="create" in change.actions and self._masker.is_importable(change),
            hazard=hazard,
            lost=lost_data(resource, attributes, self._schemas) if updates else (),
        )

    def _is_gone(self, resource: ResourceChange) -> bool:
        made_again = resource.change.actions == ("create",) and resource.place in self.stored
        return not resource.deposed and (made_again or resource.address in self._vanished)

    def _family(self, resource: ResourceChange) -> tuple[str, str]:
        """Return its type and provider block. Only such a sibling shows that reads work."""
        stored = self.stored.get(resource.place)
        return resource.type, stored[0].provider if stored else ""

    def _objection(self, resource: ResourceChange, repeatable: bool) -> Unknown | None:
        family, in_root = self._family(resource), self._gone.total()
        gone, present = self._gone[family], self._all[family] - self._gone[family]
        reason = "SeemsGone"
        if is_most_of_type(gone, present):
            reason, cause = "ManyVanished", f"so do {gone - 1} others of its type"
        elif is_mass(in_root, len(self.stored)):
            reason, cause = "ManyVanished", f"so do {in_root - 1} others of this root"
        elif self._spec.canary and not self._canary_is_unchanged():
            cause = f"the canary {self._spec.canary} does not read as the state has it"
        elif not self._spec.canary and present <= 0:
            cause = "no canary and no other instance of its type shows that reads work"
        elif not repeatable:
            cause = (
                "creating it could make a second one; if that is harmless, list it in `recreate`"
            )
        else:
            return None
        return Unknown(reason, f"it reads as gone, but {cause}", seems_absent=True)

    def _canary_is_unchanged(self) -> bool:
        canary, root = (
            self._spec.canary,
            self._plan.prior_state.get("values", {}).get("root_module"),
        )
        now = [r.get("values") for r in (root or {}).get("resources", ()) if r["address"] == canary]
        stored = (r for r in self._state.resources if not r.module)
        named = (r for r in stored if f"{r.mode}.{r.type}.{r.name}" == canary)
        return bool(now) and now == [each.get("attributes") for r in named for each in r.instances]


def _has_name_of(old: Change, new: Change) -> bool:
    """Whether the old id is made of values that both have."""
    before = dict(old.before or {})
    stored_id = str(before.pop("id", "") or "")
    return is_made_of(stored_id, [v for key, v in before.items() if new.after.get(key) == v])


def _has_settings_of(old: Change, new: Change) -> bool:
    """Whether all that is set in a create is as the old object has it."""
    known = (key for key in new.after if not is_marked((new.after_unknown or {}).get(key)))
    settings = {key: new.after[key] for key in known if new.after[key] not in (None, "", [], {})}
    return bool(settings) and all((old.before or {}).get(k) == v for k, v in settings.items())


def _misplaced(resource: ResourceChange, copy: str) -> Unknown | None:
    values = resource.change.after or {}
    file = values.get("filename") if resource.type in _FILES else None
    if isinstance(file, str) and not file.startswith("/"):
        cause = "its file would be that of the copy; give it an absolute `filename`"
    elif any(copy in text for text in texts_in(resource.change.after)):
        cause = "it would get the copy's path; use a variable in place of `path.cwd` or `abspath`"
    else:
        return None
    return Unknown("OnlyInCopy", f"tofu runs on a copy of the module, and {cause}")


def _name(resource: ResourceChange) -> str:
    name = resource.address + (f".deposed-{resource.deposed}" if resource.deposed else "")
    return name.replace("%", "%25").replace(PART, "%23")


def _for_diff(change: Change) -> Change:
    if change.actions in (("no-op",), ("forget",)):
        return Change(change.actions)
    return replace(change, after_unknown=None) if change.actions == ("create",) else change


def is_made_of(stored_id: str, configured: Any) -> bool:
    """Whether the id is nothing but configured values and separators, so that it names one."""
    rest = stored_id
    for value in sorted(filter(None, texts_in(configured)), key=len, reverse=True):
        if value in rest:
            rest = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", " ", rest)
    return rest != stored_id and not any(map(str.isalnum, rest))
