import pytest

from reconciler.providers.dns.external_dns import managed_sets, manager_in
from reconciler.providers.dns.records import Entry

NOTE = "heritage=external-dns,external-dns/owner=prod,external-dns/resource=ingress/shop/web"
ZONE = {"": "A MX", "*.": "A", "web.": "A AAAA MX", "my-web.": "A", "api.web.": "CNAME"}


def claimed_by(*notes):
    listing = {
        f"{label}example.com": tuple(Entry(rtype, "", 300) for rtype in types.split())
        for label, types in ZONE.items()
    }
    for name in (f"{label}example.com" for label in notes):
        listing[name] = (*listing.get(name, ()), Entry("TXT", NOTE, 300))
    found = managed_sets(listing, listing)
    assert set(found.values()) <= {"external-dns (owner prod)"}
    return {f"{name.removesuffix('example.com')}/{rtype}" for name, rtype in found}


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("a-web.", {"web./A"}),
        ("aaaa-web.", {"web./AAAA"}),
        ("mx-web.", {"web./MX"}),
        ("a-my-web.", {"my-web./A"}),
        ("cname-api.web.", {"api.web./CNAME"}),
        ("web.", {"web./A", "web./AAAA"}),
        ("", {"/A"}),
        ("k8s.a-web.", {"web./A"}),
        ("_extdns.cname-api.web.", {"api.web./CNAME"}),
        ("txt-web.", {"web./A", "web./AAAA"}),
        ("txt.web.", {"web./A", "web./AAAA"}),
        ("prefixmy-web.", {"my-web./A"}),
        ("aaaa.web.", {"web./AAAA"}),
        ("a-abc-.", {"/A"}),
        ("a-web-owner.", {"web./A"}),
        ("web-aaaa.", {"web./AAAA"}),
        ("a-*.", {"*./A"}),
        ("a-wildcard.", {"*./A"}),
        ("k8s.a-_star.", {"*./A"}),
    ],
)
def test_a_note_claims_its_record_whatever_the_prefix_or_suffix(note, expected):
    assert claimed_by(note) == expected


@pytest.mark.parametrize("note", ["a-old.", "a-old.web.", "k8s.a-old.", "cname-web."])
def test_a_note_whose_record_is_gone_claims_no_other(note):
    assert claimed_by(note) == set()


def test_a_prefix_that_looks_like_a_name_is_believed_once_it_recurs():
    assert claimed_by("a-reg.web.", "cname-reg.api.web.") == {"web./A", "api.web./CNAME"}


def test_only_the_heritage_label_makes_a_note():
    assert manager_in(f'"{NOTE}"') == "external-dns (owner prod)"
    assert manager_in("heritage=external-dns") == "external-dns"
    assert not manager_in("heritage=other,external-dns/owner=prod")
    assert not manager_in("we moved off heritage=external-dns")
