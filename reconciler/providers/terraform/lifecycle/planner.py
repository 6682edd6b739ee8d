"""Asks the plugin what it would take to make an object equal to its config."""

from collections.abc import Sequence
from typing import Any

from reconciler.model import pointer
from reconciler.model.value import Value, replace
from reconciler.providers import Mark, SpecError
from reconciler.providers.terraform.lifecycle.live import Live
from reconciler.providers.terraform.lifecycle.memo import REMOVED
from reconciler.providers.terraform.lifecycle.storage import FORMER_SECRET, Storage, Wanted
from reconciler.providers.terraform.plugin.protocol import Plan, Plugin
from reconciler.providers.terraform.values.conversion import convert_value, did_you_mean
from reconciler.providers.terraform.values.instance import Instance
from reconciler.providers.terraform.values.schema import Attribute, Block, Schema
from reconciler.providers.terraform.values.tags import with_mark
from reconciler.providers.terraform.values.tree import Values, canonical, is_empty, plain, without


class Proposal(Value):
    plan: Plan
    changed: tuple[str, ...]
    """The attributes that differ between the prior and the planned state."""
    forcing: tuple[str, ...]
    """Those of them that cannot be changed in place."""
    unsent: tuple[str, ...]
    """Write-only attributes whose value is not known to be the one last written."""


class Planner:
    def __init__(self, plugin: Plugin, storage: Storage) -> None:
        self._plugin, self._storage = plugin, storage

    async def create(self, type_: str, wanted: Wanted, mark: Mark | None) -> Plan:
        config = with_mark(self._plugin.schema(type_).block, wanted.config, mark)
        return await self._plugin.plan(type_, None, config)

    async def update(
        self, live: Live, wanted: Wanted, ignore: Sequence[str], mark: Mark | None
    ) -> Proposal:
        prior, schema = live.instance, self._plugin.schema(live.instance.type)
        config = _ignoring(schema, wanted.config, prior.values, ignore)
        config = with_mark(schema.block, config, mark)
        for name, element, _ in live.lent:
            config[name] = sorted({*(config[name] or ()), element}, key=canonical)
        unchanged = await self._storage.unchanged(live.hashes, wanted)
        unsent = tuple(name for name in _write_only(schema.block, config) if name not in unchanged)
        provoked = _provocations(schema.block, live, config, unsent)
        ignored = ignored_attributes(schema.block, ignore)
        prior = _with(prior, {n: value for n, value in provoked.items() if n not in ignored})
        plan = await self._plugin.plan(prior.type, prior, config)
        assert plan.planned is not None
        # A secret was put back as the manifest has it, and the plugin may store it normalised.
        normalised = {
            name: plan.planned.values[name]
            for name in unchanged
            if prior.values[name] == config[name] != plan.planned.values[name]
            and isinstance(plan.planned.values[name], str)
        }
        if normalised:
            plan = await self._plugin.plan(prior.type, _with(prior, normalised), config)
        proposal = _proposal(schema, plan, unsent)
        if live.unrecorded and _only_renews(proposal, schema.block, config):
            return Proposal(plan, (), (), unsent)  # it has to be adopted before it can be replaced
        return proposal


def ignored_attributes(block: Block, ignore: Sequence[str]) -> set[str]:
    """Those that are ignored whole. Raises `SpecError` for a pointer to no attribute."""
    whole: set[str] = set()
    for each in ignore:
        match pointer.split(each):
            case ["config"]:
                whole |= block.keys()
            case ["config", name, *rest] if name in block:
                whole |= set() if rest else {name}
            case parts:
                hint = did_you_mean(parts[-1], block)
                raise SpecError("/config", f"lifecycle.ignore: {each} is no attribute{hint}")
    return whole


def _proposal(schema: Schema, plan: Plan, unsent: tuple[str, ...]) -> Proposal:
    assert plan.prior is not None and plan.planned is not None
    before, after = plain(schema.type, plan.prior.values), plain(schema.type, plan.planned.values)
    changed = tuple(sorted(name for name in before if before[name] != after[name]))
    forcing = {
        pointer.split(at)[0]
        for at in plan.requires_replace
        if pointer.lookup(before, at) != pointer.lookup(after, at) or pointer.split(at)[0] in unsent
    }
    return Proposal(plan, changed, tuple(sorted(forcing - {"id"} or forcing)), unsent)


def _only_renews(proposal: Proposal, block: Block, config: Values) -> bool:
    """Whether the plugin itself asks for a replace, as for a certificate that is due."""
    if not proposal.forcing or any(block[name].settable for name in proposal.forcing):
        return False
    assert proposal.plan.prior is not None
    unread = {name for name, value in proposal.plan.prior.values.items() if value is None}
    return all(n in unread or (config[n] is None and block[n].computed) for n in proposal.changed)


def _with(instance: Instance, values: Values) -> Instance:
    return replace(instance, values={**instance.values, **values})


def _write_only(block: Block, config: Values) -> list[str]:
    stateful = without(block, config, lambda attribute: attribute.write_only)
    return [name for name in block if stateful[name] != config[name]]


def _provocations(block: Block, live: Live, config: Values, unsent: Sequence[str]) -> Values:
    """Prior values that make the plugin see a change of a secret, which no state would show."""
    values: Values = {}
    for name in live.hashes.keys() & block.keys():
        attribute = block[name]
        removed = config[name] is None and is_empty(live.instance.values[name])
        due = removed and live.hashes[name] != REMOVED
        if due and attribute.type == "string" and _is_enforced(attribute):
            values[name] = FORMER_SECRET
    for name in unsent:
        # By convention, a write-only value is sent when its `_version` changes.
        version = config.get(f"{name}_version")
        if isinstance(version, int) and version == live.instance.values[f"{name}_version"]:
            values[f"{name}_version"] = version + 1
    return values


def _is_enforced(attribute: Attribute) -> bool:
    return not (attribute.computed or attribute.write_only)


def _ignoring(schema: Schema, config: Values, prior: Values, ignore: Sequence[str]) -> Values:
    """The config with the live value in each ignored place."""
    block = schema.block
    config = {
        **config,
        **{n: prior[n] for n in ignored_attributes(block, ignore) if block[n].settable},
    }
    for _, name, *path in (parts for parts in map(pointer.split, ignore) if len(parts) > 2):
        type_ = block[name].type
        merged = _keep(plain(type_, config[name]), plain(type_, prior[name]), path)
        config[name] = convert_value(type_, merged, pointer.join(["config", name]))
    return config


def _keep(wanted: Any, live: Any, path: Sequence[str]) -> Any:
    if not path:
        return live
    step, rest = path[0], path[1:]
    if isinstance(wanted, list):
        if not step.isdecimal():  # a single block that was written without its list
            step, rest = "0", path
        index = int(step)
        if not (isinstance(live, list) and index < min(len(wanted), len(live))):
            return wanted
        return [*wanted[:index], _keep(wanted[index], live[index], rest), *wanted[index + 1 :]]
    if not (isinstance(wanted, dict | None) and isinstance(live, dict | None)):
        return wanted
    kept = _keep((wanted or {}).get(step), (live or {}).get(step), rest)
    if kept is None:
        return wanted and {key: value for key, value in wanted.items() if key != step}
    return {**(wanted or {}), step: kept}
