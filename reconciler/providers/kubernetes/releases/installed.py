"""A release as it was read: its records, and the objects that they list."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

from reconciler.model import pointer
from reconciler.model.secrets import MASK
from reconciler.model.value import Value, field, replace
from reconciler.providers import (
    Absent,
    BackendError,
    Health,
    HealthReport,
    Key,
    Present,
    Put,
    Unknown,
)
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.objects.health import rolled_up, rule_for
from reconciler.providers.kubernetes.objects.job_runs import cleans_itself_up
from reconciler.providers.kubernetes.objects.observer import Seen
from reconciler.providers.kubernetes.objects.overwrites import values_of
from reconciler.providers.kubernetes.objects.progress import timed_health
from reconciler.providers.kubernetes.objects.spec import MemberHealthRule
from reconciler.providers.kubernetes.releases.members import (
    NOT_SERVED,
    Objects,
    is_stray,
)
from reconciler.providers.kubernetes.releases.spec import OUTPUTS, Wanted
from reconciler.providers.kubernetes.releases.state import State
from reconciler.providers.kubernetes.releases.storage import History

_NOT_READ = Unknown("InProgress", "Helm is at work on it")


class Installed(Value):
    ref: Ref
    history: History
    state: State
    objects: Objects = field(default_factory=dict)
    """What the last revision lists."""
    base_objects: Objects = field(default_factory=dict)
    """What the revision lists that an upgrade starts from."""
    ever_listed: Objects = field(default_factory=dict)
    """Both of those, and what our failed revisions list."""
    seen: Seen = field(default_factory=dict)
    """Their live objects. They are not read while our Helm is at work."""
    crds: Seen = field(default_factory=dict)
    """The live objects of the declared chart's `crds/`."""
    secret_outputs: tuple[str, ...] = ()
    traced: tuple[Object, ...] = ()
    """The objects and hooks in which secrets were looked for, if they were."""

    @property
    def quotable(self) -> list[Object]:
        """What a message about it may quote."""
        return [*self.objects.values(), *self.traced]

    @property
    def readable(self) -> list[Key]:
        return [key for key, seen in self.seen.items() if not isinstance(seen, Unknown)]

    @property
    def strays(self) -> list[Key]:
        """What a failed revision has made, and Helm would never delete."""
        known = self.history.deployed and self.base_objects
        return [
            key
            for key, seen in self.seen.items()
            if key not in (known or ())
            and isinstance(seen, Present)
            and is_stray(seen.body, self.ref)
        ]

    @property
    def secret_values(self) -> dict[Key, Mapping[str, bytes]]:
        """What its live Secrets hold."""
        lives = {key: seen.body for key, seen in self.seen.items() if isinstance(seen, Present)}
        return {key: values for key, live in lives.items() if (values := values_of(live))}

    def can_see(self, key: Key) -> bool:
        """False for a kind that is not served, which must not stop an upgrade or an uninstall."""
        seen = self.seen.get(key)
        return not (isinstance(seen, Unknown) and seen.reason == NOT_SERVED)

    def live(self, key: Key) -> Object | None:
        """None if it is absent. Raises if it could not be seen."""
        seen = self.seen.get(key, _NOT_READ)
        if isinstance(seen, Unknown):
            raise BackendError(seen.reason, f"{key}: {seen.message}", sent=False)
        return seen.body if isinstance(seen, Present) else None

    def health(self, rules: Sequence[MemberHealthRule]) -> HealthReport:
        last = self.history.last
        if last.unfinished:
            return HealthReport(Health.PROGRESSING, f"revision {last.number} is {last.status}")
        if last.status != "deployed":
            message = f"revision {last.number} is {last.status}: {last.description}"
            return HealthReport(Health.DEGRADED, message)
        reports = {}
        for key, body in self.objects.items():
            match self.seen.get(key):
                case Present(live):
                    reports[key] = timed_health(live, body, rule_for(live, rules))
                case Absent():
                    if not cleans_itself_up(body):
                        reports[key] = HealthReport(Health.PROGRESSING, "it does not exist")
                case Unknown() | None:
                    return HealthReport()
        report = rolled_up(reports)
        contents = tuple(sorted((key, each.health) for key, each in reports.items()))
        return replace(report, health=report.health or Health.HEALTHY, contents=contents)

    def outputs(self, wanted: Collection[str]) -> dict[str, object]:
        """A field that starts with a slash is an object's id and a pointer into it."""
        ref, revision = self.ref, self.history.base
        about = revision.contents
        named = (
            ref.name,
            ref.namespace,
            revision.number,
            about.chart,
            about.version,
            about.app_version,
        )
        values: dict[str, object] = dict(zip(OUTPUTS, named, strict=True))
        for name in wanted:
            for key, seen in self.seen.items():
                readable = isinstance(seen, Present) and ObjectKind.of(seen.body) != keys.SECRET
                if isinstance(seen, Present) and readable and pointer.within(name, f"/{key}"):
                    values[name] = pointer.lookup(seen.body, name.removeprefix(f"/{key}"))
        values |= dict.fromkeys(self.secret_outputs, MASK)
        return {name: value for name, value in values.items() if value not in (None, "")}


ReleasePut: TypeAlias = Put[Wanted, Installed]
