"""One owner's provider, called pass by pass without the engine, so that tests stay quick."""

import json
from functools import partial

from reconciler.providers import (
    Absent,
    Context,
    Delete,
    Done,
    Equal,
    Mark,
    Present,
    Probe,
    Put,
)
from reconciler.providers.dns.coredns import CoreDns
from reconciler.providers.dns.spec import DnsRecord

ZONE = "example.test"
ROOT = "/skydns/test/example"


def record(label, type, *values, **more):
    return {"name": f"{label}.{ZONE}".strip("."), "type": type, "values": list(values), **more}


def put(etcd, path, **service):
    etcd.put(f"{ROOT}/{path}", json.dumps(service))


class Installation:
    def __init__(self, portal, owner, config, **context):
        self.portal = portal
        self.owner = owner
        self.warnings = []
        self.context = Context(owner, warn=self.warnings.append, **context)
        self.provider = portal.call(CoreDns, CoreDns.Config.model_validate(config), self.context)
        self.zone = config["zones"][0]
        self.ids = {}

    def call(self, method, *args, **options):
        return self.portal.call(partial(method, self.zone, *args, **options))

    def targets(self, specs):
        declare = partial(CoreDns.declare, self.provider.config)
        return {t.key: t for spec in specs for t in declare(DnsRecord.model_validate(spec))}

    def observe(self, *specs, whole=False):
        probes = {key: Probe(t, self.ids.get(key, ())) for key, t in self.targets(specs).items()}
        return self.call(self.provider.observe, probes, whole=whole)

    def see(self, spec):
        (seen,) = self.observe(spec).values()
        return seen

    def write(self, changes):
        size = self.provider.batch_size
        return [
            outcome
            for at in range(0, len(changes), size)
            for outcome in self.call(self.provider.write, changes[at : at + size])
        ]

    def pending(self, *specs, whole=False):
        """A put for each key that is not yet equal and ours."""
        seen, puts = self.observe(*specs, whole=whole), []
        for key, target in self.targets(specs).items():
            assert isinstance(seen[key], Present | Absent), seen[key]
            live = seen[key] if isinstance(seen[key], Present) else None
            step = Put(key, target, Mark(self.owner), live)
            if live and live.mark == step.mark:
                self.ids[key] = live.ids
                if self.call(self.provider.assess, [step], thorough=False) == [Equal()]:
                    continue
            puts.append(step)
        return puts

    def apply(self, *specs, replacing=()):
        """One round of writes, after which neither kind of read may ask for another."""
        puts = self.pending(*specs)
        changes = [(*self.deletes(replacing), *puts)] if replacing else [(p,) for p in puts]
        assert self.write(changes) == [Done()] * len(changes)
        assert self.pending(*specs) == self.pending(*specs, whole=True) == []

    def deletes(self, specs):
        return [Delete(key, live) for key, live in self.observe(*specs).items()]

    def delete(self, *specs):
        changes = [(step,) for step in self.deletes(specs)]
        assert self.write(changes) == [Done()] * len(changes)

    def discover(self):
        found = self.call(self.provider.inventory)
        described = (
            self.provider.describe(self.zone, key, live)
            for key, live in found.items()
            if not (live.mark or live.manager)
        )
        return [each.spec for each in described if each]
