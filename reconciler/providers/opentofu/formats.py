"""The parts of tofu's JSON that are read. Plans and states hold secrets, and stay in memory."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import msgspec

from reconciler.model.value import Value, field
from reconciler.providers import BackendError

# An instance, as both a plan and a state name it: module, type, name and index.
Place = tuple[str, str, str, str | int | None]


class Change(Value):
    unshown = ("before", "after")

    actions: tuple[str, ...]
    before: Any = None
    after: Any = None
    after_unknown: Any = None
    before_sensitive: Any = None
    after_sensitive: Any = None
    importing: dict[str, Any] | None = None


class ResourceChange(Value):
    address: str
    mode: str
    type: str
    name: str
    change: Change
    provider_name: str = ""
    module_address: str = ""
    index: str | int | None = None
    previous_address: str = ""
    deposed: str = ""

    @property
    def place(self) -> Place:
        return (self.module_address, self.type, self.name, self.index)


class Plan(Value):
    unshown = ("variables", "prior_state", "configuration")

    format_version: str
    terraform_version: str = ""
    resource_changes: tuple[ResourceChange, ...] = ()
    resource_drift: tuple[ResourceChange, ...] = ()
    output_changes: dict[str, Change] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    prior_state: dict[str, Any] = field(default_factory=dict)
    configuration: dict[str, Any] = field(default_factory=dict)


class StoredResource(Value):
    unshown = ("instances",)

    mode: str
    type: str
    name: str
    provider: str
    module: str = ""
    instances: tuple[dict[str, Any], ...] = ()


class State(Value):
    unshown = ("outputs",)

    lineage: str = ""
    outputs: dict[str, Any] = field(default_factory=dict)
    resources: tuple[StoredResource, ...] = ()

    def instances(self) -> Iterator[tuple[Place, StoredResource, dict[str, Any]]]:
        """Yield the current object of each managed instance."""
        for resource in self.resources:
            for each in resource.instances if resource.mode == "managed" else ():
                if not each.get("deposed"):
                    place = (resource.module, resource.type, resource.name, each.get("index_key"))
                    yield place, resource, each


class _Attribute(Value):
    optional: bool = False
    required: bool = False
    nested_type: "_Block | None" = None


class _Block(Value):
    attributes: dict[str, _Attribute] = field(default_factory=dict)
    block_types: "dict[str, _Schema]" = field(default_factory=dict)


class _Schema(Value):
    block: _Block = field(default_factory=_Block)


class _Provider(Value):
    resource_schemas: dict[str, _Schema] = field(default_factory=dict)


class Schemas(Value):
    provider_schemas: dict[str, _Provider] = field(default_factory=dict)

    def generated_in(self, resource: ResourceChange, name: str) -> list[str]:
        """Return what only the backend can set in the blocks of one of a resource's attributes."""
        types = self.provider_schemas.get(resource.provider_name, _Provider()).resource_schemas
        outer = types.get(resource.type, _Schema()).block
        nested = outer.attributes.get(name, _Attribute()).nested_type
        block = nested or outer.block_types.get(name, _Schema()).block
        return [n for n, each in block.attributes.items() if not (each.optional or each.required)]


class Diagnostic(Value):
    severity: str
    summary: str
    detail: str = ""
    address: str = ""
    range: dict[str, Any] | None = None

    def __str__(self) -> str:
        """Leaves out the snippet, since a line of HCL or of a variables file may hold a secret."""
        place = f"{self.range['filename']}:{self.range['start']['line']}" if self.range else ""
        return ": ".join(filter(None, (place, self.summary, self.detail)))


class Event(Value):
    """One line of what a command prints with `-json`."""

    unshown = ("hook", "outputs")

    type: str = ""
    level: str = field(default="", name="@level")
    message: str = field(default="", name="@message")
    diagnostic: Diagnostic | None = None
    hook: dict[str, Any] = field(default_factory=dict)
    change: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)

    @property
    def address(self) -> str:
        """Of the instance that a hook is about."""
        return str(self.hook.get("resource", {}).get("addr", ""))


def events_in(output: bytes) -> list[Event]:
    events = []
    for line in output.splitlines():
        with suppress(msgspec.DecodeError):  # a crash's trace, or a line that a kill cut short
            events.append(msgspec.json.decode(line, type=Event))
    return events


def fingerprint(saved: Path, events: Sequence[Event]) -> str | None:
    """Return a digest that two plans of one configuration share only if they say the same.

    It spares two further runs of tofu. A plan file is a zip that holds the state as it was stored,
    and as it was read. One that is laid out otherwise, as an encrypted one is, has no digest.
    """
    try:
        with ZipFile(saved) as archive:
            stored, read = (json.loads(archive.read(n)) for n in ("tfstate-prev", "tfstate"))
        facts = [read["lineage"], read["serial"], stored["resources"], stored["outputs"]]
    except (BadZipFile, KeyError, ValueError):
        return None
    drift = (each.change for each in events if each.type == "resource_drift")
    changes = [each for each in drift if each.get("action") == "delete"]
    changes += (each.change for each in events if each.type == "planned_change")
    changes += (
        {name: change}
        for each in events
        for name, change in each.outputs.items()
        if change.get("action") != "noop"
    )
    # With no change, what was read does not matter, and a data source may differ each time.
    facts += [sorted(map(json.dumps, changes)), changes and [read["resources"], read["outputs"]]]
    return sha256(json.dumps(facts).encode()).hexdigest()


def parse_plan(output: bytes) -> Plan:
    try:
        plan = msgspec.json.decode(output, type=Plan)
    except msgspec.DecodeError as error:
        raise BackendError("BadReply", f"tofu's plan cannot be read: {error}") from None
    if not plan.format_version.startswith("1."):
        raise BackendError("BadReply", f"tofu's plan has the format {plan.format_version}, not 1")
    return plan


def parse_state(output: bytes) -> State:
    try:
        return msgspec.json.decode(output.strip() or b"{}", type=State)
    except msgspec.DecodeError as error:
        raise BackendError("BadReply", f"tofu's state cannot be read: {error}") from None


def parse_schemas(output: bytes) -> Schemas:
    try:
        return msgspec.json.decode(output, type=Schemas)
    except msgspec.DecodeError as error:
        raise BackendError("BadReply", f"tofu's schemas cannot be read: {error}") from None
