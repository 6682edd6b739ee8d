"""Random edits to a small tree of names, after each of which every name must answer its own."""

import random

import pytest

from tests.providers.coredns.installation import ROOT, ZONE, record

LABELS = ("", "a", "a-b", "1.a", "x1.a", "c.a", "c.1.a", "d.c.a")


def random_spec(rng, label):
    type = rng.choice(["A", "A", "TXT", "MX"] + ["CNAME"] * bool(label))
    values = {
        "A": [f"10.0.{LABELS.index(label)}.{n}" for n in rng.sample(range(4), rng.randint(1, 3))],
        "TXT": [f"text {rng.randrange(2)}"],
        "MX": [f"{rng.randrange(2)} mx{LABELS.index(label)}.{ZONE}."],
        "CNAME": [f"far{rng.randrange(2)}.org."],
    }[type]
    shared = type != "CNAME" and rng.random() < 0.3
    return record(label, type, *sorted(values), ttl=rng.choice([30, 60]), shared=shared)


def displaced(declared, new):
    """Takes out the specs that the new one follows, and gives what must be deleted of them."""
    for old in list(declared.values()):
        types = {old["type"], new["type"]}
        if old["name"] == new["name"] and (len(types) == 1 or "CNAME" in types):
            del declared[old["name"], old["type"]]
            if len(types) > 1 or old["shared"] != new["shared"]:
                yield old
            elif old["shared"] and (gone := sorted(set(old["values"]) - set(new["values"]))):
                yield {**old, "values": gone}


@pytest.mark.parametrize("seed", range(4))
def test_every_declared_name_answers_with_its_own_values(blue, etcd, coredns, seed):
    rng, declared = random.Random(seed), {}
    for _ in range(25):
        roll = rng.random()
        if roll < 0.15 and declared:
            blue.delete(declared.pop(rng.choice(sorted(declared))))
        elif roll < 0.3 and declared:
            etcd.delete(rng.choice(list(etcd.items(ROOT))))
            blue.apply(*declared.values())
        else:
            spec = random_spec(rng, rng.choice(LABELS))
            blue.apply(spec, replacing=list(displaced(declared, spec)))
            declared[spec["name"], spec["type"]] = spec

        assert blue.pending(*declared.values(), whole=True) == []
        for (name, type), spec in declared.items():
            answer = coredns.query(name, type).answer
            served = sorted(value.to_text().strip('"') for rrset in answer for value in rrset)
            assert served == spec["values"], etcd.items()

    blue.delete(*declared.values())
    assert etcd.items() == {}
