"""Plans a root: whole, in part, or with imports of what an interrupted apply has made."""

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

from anyio import to_thread

from reconciler.model.value import Value
from reconciler.providers import Action, BackendError, Target
from reconciler.providers.opentofu.formats import Plan, Schemas, parse_state
from reconciler.providers.opentofu.masking import Masker, variables_of
from reconciler.providers.opentofu.sources import Sources
from reconciler.providers.opentofu.spec import RootSpec
from reconciler.providers.opentofu.survey import STATE, Instance, Survey, survey
from reconciler.providers.opentofu.tofu import INVALID, PLAN_FAILED, Tofu
from reconciler.providers.opentofu.updates import drops_blocks

_KEYS = re.compile(r'\[(?:\d+|"(?:[^"\\]|\\.)*")\]')
# Terraform plans everything unless it has a target.
_NOTHING = "terraform_data.reconciler_nothing"


class Saved(Value):
    """The plan that tofu has saved last."""

    unshown = ("plan", "state")

    survey: Survey
    plan: Plan
    state: bytes


class Planner:
    """It lasts for one opening of the working copy."""

    def __init__(
        self,
        tofu: Tofu,
        target: Target[RootSpec],
        sources: Sources,
        masker: Masker,
        env_vars: Collection[str],
    ) -> None:
        self.tofu, self.files = tofu, sources.digest()
        self._target, self._masker = target, masker
        self._assigned = {*sources.assigned(), *target.body.vars, *env_vars}

    async def saved(self) -> Saved:
        plan = await self.tofu.show()
        check_spelling(self._assigned, variables_of(plan))
        # After the plan: if the state has changed in between, tofu refuses to apply that.
        state = await self.tofu.pull()
        schemas = await self.tofu.schemas() if drops_blocks(plan) else Schemas()
        rest = (schemas, self._target, self.files, self._masker, self.tofu.copy)
        found = await to_thread.run_sync(lambda: survey(plan, parse_state(state), *rest))
        return Saved(found, plan, state)

    async def plan(self, imports: Mapping[str, str], *options: str) -> Saved:
        await self.tofu.plan(imports, *options)
        return await self.saved()

    async def importable(
        self, made: Mapping[str, str], known: Mapping[str, str]
    ) -> Mapping[str, str]:
        """Return `known`, and those of `made` that tofu can import without replacing them."""
        both = {**known, **made}
        try:
            found = (await self.plan(both, *(f"-target={each}" for each in made))).survey
        except BackendError as error:
            if error.reason not in (PLAN_FAILED, INVALID):
                raise
            for half in _halves(list(made)):
                known = await self.importable({each: made[each] for each in half}, known)
            return known
        instances = found.instances.values()
        sound = {each.address for each in instances if each.action is Action.UPDATE}
        return {address: id for address, id in both.items() if address in known or address in sound}

    async def next_step(
        self, names: Collection[str], latest: Survey, imports: Mapping[str, str]
    ) -> tuple[Saved, bool]:
        """Plan these changes, and say whether some of them are left for a second apply.

        tofu runs a delete and a create of one name side by side. The create then fails, or the
        delete takes the new object. So the delete goes first, if it can go alone.
        """
        wanted = (each for name, each in latest.instances.items() if name in names)
        pairs = [(old, each.name) for each in wanted for old in each.namesakes if old in names]
        if pairs:
            saved = await self._only(set(names) - {new for _, new in pairs}, latest, imports)
            deletes = {n for n, e in saved.survey.instances.items() if e.action is Action.DELETE}
            if any(old in deletes for old, _ in pairs):
                return saved, True
        return await self._only(names, latest, imports), False

    async def _only(
        self, names: Collection[str], latest: Survey, imports: Mapping[str, str]
    ) -> Saved:
        """Plan the changes of these instances, less those that need another one's change."""
        if any(each.creates for name, each in latest.instances.items() if name in names):
            self.tofu.override = latest.override
        waiting = _other_changes(latest, names)
        if not waiting:
            return await self.plan(imports)
        if not self.tofu.is_opentofu:
            wanted = [e.address for n, e in latest.instances.items() if n in names and n != STATE]
            return await self._targeted(wanted, names, imports)
        excluded = {each.address for each in waiting}
        saved = await self.plan(imports, *_options("exclude", excluded))
        # tofu excludes what is in a removed instance of a module only with its siblings.
        kept = {e.address for e in saved.survey.instances.values() if e.action is Action.DELETE}
        if wider := {_KEYS.sub("", each) for each in kept & excluded}:
            saved = await self.plan(imports, *_options("exclude", excluded | wider))
        return saved

    async def _targeted(
        self, addresses: Sequence[str], names: Collection[str], imports: Mapping[str, str]
    ) -> Saved:
        """A target brings in what it depends on, so those that bring in too much are searched."""

        async def plan(some: Sequence[str]) -> Saved:
            return await self.plan(imports, *_options("target", some or [_NOTHING]))

        async def free_among(some: Sequence[str]) -> list[str]:
            free: list[str] = []
            for half in _halves(some):
                tangled = _other_changes((await plan(half)).survey, names)
                free += await free_among(half) if tangled else half
            return free

        saved = await plan(addresses)
        if _other_changes(saved.survey, names):
            saved = await plan(await free_among(addresses))
        return saved


def check_spelling(assigned: Collection[str], declared: Collection[str]) -> None:
    """Refuse a value whose name is nearly that of a variable which is left at its default.

    tofu only warns of it. Other unknown names are let through, since roots may share a file.
    """
    unset = [name for name in declared if name not in assigned]
    for name in sorted(name for name in assigned if name not in declared):
        if meant := get_close_matches(name, unset, 1, cutoff=0.8):
            message = f"the module has no variable {name}; correct it, or give {meant[0]} a value"
            raise BackendError(INVALID, message)


def _other_changes(found: Survey, names: Collection[str]) -> list[Instance]:
    others = (each for name, each in found.instances.items() if name != STATE and name not in names)
    return [each for each in others if each.action is not Action.NONE]


def _options(name: str, addresses: Collection[str]) -> list[str]:
    return [f"-{name}={each}" for each in sorted(set(addresses))]


def _halves(some: Sequence[str]) -> Sequence[Sequence[str]]:
    middle = len(some) // 2
    return (some[:middle], some[middle:]) if middle else ()
