"""Asks the provider about each pair. Whatever goes wrong here ends as Unknown."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from reconciler.engine.binding import UNANSWERED
from reconciler.engine.site import Site
from reconciler.engine.surroundings import View
from reconciler.engine.threads import compute
from reconciler.model.address import Key
from reconciler.model.assessment import Assessment, Equal, Replace
from reconciler.model.change import Probe, Put
from reconciler.model.desired import Declared
from reconciler.model.observation import Absent, Observation, Present, Unknown
from reconciler.planning.declared import put_for
from reconciler.planning.matching import recover
from reconciler.planning.ownership import deletes_on_removal, is_ours, verification
from reconciler.planning.verdict import Pair, Sighting
from reconciler.providers.contract import Provider
from reconciler.providers.failures import as_unknown

_UNASKED = Unknown("Unresolved", "its manifest is unresolved")
_EQUAL = Equal()


def probe_for(pair: Pair) -> Probe:
    target = pair.resource.target if isinstance(pair.resource, Declared) else None
    return Probe(target, pair.row.ids, pair.row.memo) if pair.row else Probe(target)


def scope_name(site: Site, pair: Pair) -> str | None:
    """None for a pair that is not observed."""
    if isinstance(pair.resource, Declared):
        return pair.resource.target.scope
    return None if pair.resource else site.shared.ledger.state.scopes[pair.scope].name


async def sight(site: Site, view: View, pairs: Sequence[Pair], *, whole: bool) -> list[Sighting]:
    by_scope: dict[str | None, list[Pair]] = defaultdict(list)
    if whole:
        by_scope.update({name: [] for name in site.binding.ids})
    for pair in pairs:
        by_scope[scope_name(site, pair)].append(pair)
    sightings = [Sighting(pair, _UNASKED) for pair in by_scope.pop(None, ())]
    provider, faults = site.connection.provider, site.binding.faults
    for scope, some in by_scope.items():
        assert scope is not None
        if some and site.desired.outage and scope not in faults:
            # Which keys are declared is not known, so none is known to be undeclared.
            sightings += (Sighting(pair, site.desired.outage) for pair in some)
            continue
        if scope not in faults and scope in site.binding.ids and isinstance(provider, Provider):
            try:
                sightings += await _Look(site, view, provider, scope).at(some, whole=whole)
                continue
            except Exception as error:
                faults[scope] = as_unknown(error)
        fault = faults.get(scope) or next(iter(faults.values()), UNANSWERED)
        sightings += (Sighting(pair, fault) for pair in some)
    return sightings


def note_strays(
    site: Site, scope: str, observed: Mapping[Key, Observation], asked: Mapping[Key, Probe]
) -> None:
    owner = site.shared.policy.owner
    extra = (key for key in observed.keys() - asked.keys() if not site.addresses_at(scope, key))
    strays = (
        key
        for key in extra
        if isinstance(live := observed[key], Present) and is_ours(live, None, owner)
    )
    site.strays[scope] = tuple(sorted(strays))


def outage_in(observed: Mapping[Key, Observation]) -> Unknown | None:
    """An outage by another name: nothing could be seen, and all for want of an answer."""
    first = next(iter(observed.values()), None)
    if isinstance(first, Unknown) and first.reason in ("Unreachable", "Timeout", "Unauthorized"):
        return first if all(isinstance(each, Unknown) for each in observed.values()) else None
    return None


class _Look:
    def __init__(self, site: Site, view: View, provider: Provider, scope: str) -> None:
        self._site, self._view, self._provider, self._scope = site, view, provider, scope
        self._policy = site.shared.policy

    async def at(self, pairs: Sequence[Pair], *, whole: bool) -> list[Sighting]:
        pairs, unknown = await self._give_keys(pairs)
        probes = await compute(
            len(pairs), lambda: {pair.key or "": probe_for(pair) for pair in pairs}
        )
        if not (probes or whole):
            return unknown
        observed = await self._provider.observe(self._scope, probes, whole=whole)
        if whole:
            note_strays(self._site, self._scope, observed, probes)
            if outage := outage_in(observed):
                self._site.binding.faults[self._scope] = outage
        sightings = await compute(
            len(pairs),
            lambda: [
                self._sighting(pair, observed.get(pair.key or "", UNANSWERED)) for pair in pairs
            ],
        )
        await self._assess(sightings)
        await self._weigh_hazards(sightings)
        return sightings + unknown

    async def _give_keys(self, pairs: Sequence[Pair]) -> tuple[Sequence[Pair], list[Sighting]]:
        """A generated id with no row may have an object all the same: look before choosing one."""
        keyless = [p for p in pairs if p.key is None]
        resources = [p.resource for p in keyless if isinstance(p.resource, Declared)]
        if not resources:
            return pairs, []
        keyed = [pair for pair in pairs if pair.key is not None]
        found = await self._provider.inventory(self._scope, [r.target for r in resources])
        scope = keyless[0].scope
        free = {
            (scope, key): live
            for key, live in found.items()
            if isinstance(live, Present) and not self._site.addresses_at(self._scope, key)
        }
        claims = recover(resources, free, (self._policy.owner, self._policy.take_over))
        gap = next((each for each in found.values() if isinstance(each, Unknown)), None)
        unknown, taken = [], set(found)
        for pair, resource in zip(keyless, resources, strict=True):
            if resource.address in claims:
                keyed.append(replace(pair, key=claims[resource.address][1]))
            elif gap:
                unknown.append(Sighting(pair, gap))
            else:
                taken.add(key := self._view.fresh_key(resource, "", taken))
                keyed.append(replace(pair, key=key))
        return keyed, unknown

    def _sighting(self, pair: Pair, observation: Observation) -> Sighting:
        resource, row = pair.resource, pair.row
        if not (isinstance(resource, Declared) and isinstance(observation, Present)):
            return Sighting(pair, observation)
        known = row and row.verified == verification(resource.fingerprint, observation.version)
        outputs = self._provider.outputs(observation, resource.wanted)
        if None in outputs.values():
            outputs = {name: value for name, value in outputs.items() if value is not None}
        return Sighting(pair, observation, _EQUAL if known else None, outputs)

    async def _assess(self, sightings: list[Sighting]) -> None:
        pairs = [sighting.pair for sighting in sightings]
        leaving = {pair.row.family for pair in pairs if pair.row and not pair.resource} - {""}
        puts: dict[bool, dict[int, Put]] = {False: {}, True: {}}
        for index, sighting in enumerate(sightings):
            live = sighting.observation
            if sighting.assessment or not self._is_assessed(sighting.pair, live):
                continue
            live_or_none = live if isinstance(live, Present) else None
            put = put_for(sighting.pair, live_or_none, self._policy.owner, self._policy.take_over)
            puts[not self._site.shared.writes or put.target.family in leaving][index] = put
        for thorough, some in puts.items():
            if some:
                answers: Sequence[Assessment] = await self._provider.assess(
                    self._scope, list(some.values()), thorough=thorough
                )
                for index, assessment in zip(some, answers, strict=True):
                    was = sightings[index]
                    sightings[index] = Sighting(was.pair, was.observation, assessment, was.outputs)

    def _is_assessed(self, pair: Pair, live: Observation) -> bool:
        if not isinstance(pair.resource, Declared) or (
            pair.row and pair.row.intent and pair.row.intent.handle
        ):
            return False
        if not isinstance(live, Present):
            return isinstance(live, Absent)
        if pair.resource.lifecycle.mode == "observe":
            return True
        theirs = live.mark and live.mark.owner not in (self._policy.owner, self._policy.take_over)
        return not (live.terminating or theirs)

    async def _weigh_hazards(self, sightings: list[Sighting]) -> None:
        for index, sighting in enumerate(sightings):
            pair, live = sighting.pair, sighting.observation
            pruned = not pair.resource and pair.row is not None and deletes_on_removal(pair.row)
            if not (pruned or isinstance(sighting.assessment, Replace)):
                continue
            ours = isinstance(live, Present) and is_ours(live, pair.row, self._policy.owner)
            if ours and isinstance(live, Present) and not live.terminating:
                try:
                    if hazard := await self._provider.hazard(self._scope, pair.key or "", live):
                        sightings[index] = replace(sighting, hazard=hazard)
                except Exception as error:
                    sightings[index] = Sighting(pair, as_unknown(error))
