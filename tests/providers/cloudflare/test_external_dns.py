import pytest

from reconciler.providers.dns.external_dns import claims, installation_in

ENTRY = "heritage=external-dns,external-dns/owner=prod,external-dns/resource=ingress/shop/web"
ZONE = {
    (f"{label}example.com", kind)
    for label, kind in [
        ("", "A"),
        ("", "MX"),
        ("*.", "A"),
        ("web.", "A"),
        ("web.", "AAAA"),
        ("web.", "MX"),
        ("my-web.", "A"),
        ("api.web.", "CNAME"),
    ]
}


def claimed_by(*labels):
    found = claims([(f"{label}example.com", ENTRY) for label in labels], ZONE)
    assert all(who.startswith("external-dns (owner prod)") for who in found.values())
    return {f"{name.removesuffix('example.com')}/{kind}" for name, kind in found if kind != "TXT"}


@pytest.mark.parametrize(
    ("entry", "expected"),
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
def test_an_entry_claims_its_record_whatever_the_prefix_or_suffix(entry, expected):
    assert claimed_by(entry) == expected


@pytest.mark.parametrize("entry", ["a-old.", "a-old.web.", "k8s.a-old.", "cname-web."])
def test_an_entry_whose_record_is_gone_claims_no_other(entry):
    assert claimed_by(entry) == set()


def test_a_prefix_that_looks_like_a_name_is_believed_once_it_recurs():
    assert claimed_by("a-reg.web.", "cname-reg.api.web.") == {"web./A", "api.web./CNAME"}


def test_a_claim_names_the_entry_that_must_go_to_lift_it():
    found = claims([("a-web.example.com", ENTRY)], ZONE)
    assert found["web.example.com", "A"] == "external-dns (owner prod) by TXT a-web.example.com"


def test_the_entry_itself_is_claimed():
    assert ("a-old.example.com", "TXT") in claims([("a-old.example.com", ENTRY)], ZONE)


def test_only_the_heritage_label_makes_an_entry():
    assert installation_in(f'"{ENTRY}"') == "external-dns (owner prod)"
    assert installation_in("heritage=external-dns") == "external-dns"
    assert installation_in("heritage=other,external-dns/owner=prod") is None
    assert installation_in("we moved off heritage=external-dns") is None
