"""Edits of a zone that delete nothing: its name servers, many values at once, and its SOA."""

import pytest

from reconciler.engine.controller.backlog import LARGE
from testbed.bind import KEY, Bind
from testbed.command import eventually
from testbed.knot import Knot
from tests.providers.dns.on_bind import WEB, address, backend, hosts, labels, record, zone
from tests.providers.rfc2136.harness import ZONE, unmarked

NS, SOA = (f"DnsRecord/z/bind/{ZONE}/{kind}" for kind in ("NS", "SOA"))
NS1, NS2 = ["@ NS ns1", "ns1 A 192.0.2.53"], ["@ NS ns2", "ns2 A 192.0.2.54"]


def pointing_at(server, network):
    return sum(f" A {network}." in line for line in unmarked(server))


def soa(server):
    primary, mailbox, _, *timers = server.resolve(ZONE, "SOA")[0].split()
    return " ".join((primary, mailbox, *timers))


def test_new_name_servers_need_consent_and_then_take_one_apply(bind, workspace):
    workspace.write(backend(bind), zone(*NS1, WEB))
    workspace.apply(expect=0)
    workspace.write(backend(bind), zone(*NS2, WEB))
    held = workspace.apply(expect=1)[NS]
    assert (held["status"], held["reason"]) == ("Held", "NameServers")
    assert bind.resolve(ZONE, "NS") == [f"ns1.{ZONE}."]
    workspace.apply("--yes", expect=0)
    assert bind.resolve(ZONE, "NS") == [f"ns2.{ZONE}."]
    assert bind.resolve(f"ns1.{ZONE}", "A") == []


def test_a_name_server_in_plain_records_is_replaced_in_one_apply_too(bind, workspace):
    for host in ("ns1", "ns2"):
        servers = record("ns", "NS", f"{host}.{ZONE}", name=ZONE)
        workspace.write(backend(bind), servers, record(host, "A", "192.0.2.53"))
        workspace.apply("--yes", expect=0)
    assert unmarked(bind) == {f"{ZONE}. 300 NS ns2.{ZONE}.", f"ns2.{ZONE}. 300 A 192.0.2.53"}


def test_a_new_shared_name_server_needs_consent_once_there_are_others(bind, workspace):
    def write(*hosts):
        workspace.write(backend(bind), record("ns", "NS", *hosts, name=ZONE, shared=True))

    write("a.invalid", "b.invalid")
    workspace.apply(expect=0)
    write("a.invalid", "typo.invalid")
    workspace.apply(expect=1)
    assert bind.resolve(ZONE, "NS") == ["a.invalid.", "b.invalid.", "ns.invalid."]
    workspace.run("approve", "--yes", "--reason", "NameServers", "DnsRecord/ns", expect=0)
    workspace.apply("--yes", expect=0)
    assert bind.resolve(ZONE, "NS") == ["a.invalid.", "ns.invalid.", "typo.invalid."]


def test_a_daemon_repairs_name_servers_and_holds_an_edit_with_the_old_address(workspace):
    with Knot() as knot:  # Unlike BIND, it would let the address go.
        workspace.write(backend(knot), zone(*NS1, WEB))
        with workspace.daemon("--interval", "200ms", "--prune-grace", "0s") as daemon:
            daemon.wait_for("Synced")
            knot.add(ZONE, "NS", "rogue.invalid.")
            workspace.write(backend(knot), zone(*NS1, WEB, ttl=60))
            eventually(lambda: f"{ZONE}. 60 NS ns1.{ZONE}." in knot.records(), "the new TTL")
            assert knot.resolve(ZONE, "NS") == [f"ns1.{ZONE}."]
            workspace.write(backend(knot), zone(*NS2, WEB))
            daemon.wait_for("Held", NS)
            daemon.wait_for("Synced", address("ns2"))
            assert daemon.report()[address("ns1")]["reason"] == "WaitingForDependants"
            workspace.run("approve", "--yes", NS, expect=0)
            eventually(lambda: "ns1" not in labels(knot), "the old address to go")
        assert knot.resolve(ZONE, "NS") == [f"ns2.{ZONE}."]


def test_repointing_much_of_a_zone_needs_consent(bind, workspace):
    def write(moved, **spec):
        lines = hosts(moved, network="198.51.100") + hosts(40)[moved:]
        workspace.write(backend(bind), zone(*lines, **spec))

    write(0)
    workspace.apply(expect=0)
    write(12, ttl=60)
    workspace.apply(expect=0)
    write(25)
    result = workspace.apply(expect=1)
    assert [entry["reason"] for entry in result.json["resources"]].count("MassUpdate") == 13
    assert pointing_at(bind, "198.51.100") == 12
    workspace.apply("--yes", expect=0)
    assert pointing_at(bind, "198.51.100") == 25


def test_a_daemon_holds_a_mass_update_and_no_repair_or_later_edit(bind, workspace):
    workspace.write(backend(bind), zone(*hosts(20), WEB))
    with workspace.daemon("--interval", "200ms") as daemon:
        daemon.wait_for("Synced")
        vandalism = bind.update(ZONE)
        for n in range(20):
            vandalism.replace(f"host{n}", 300, "A", "203.0.113.1")
        bind.send(vandalism)
        eventually(lambda: pointing_at(bind, "192.0.2") == 21, "the repairs")
        daemon.wait_for("Synced")
        moved = hosts(20, network="198.51.100")
        workspace.write(backend(bind), zone(*moved, WEB))
        daemon.wait_for("Held", address("host0"), address("host19"))
        workspace.write(backend(bind), zone(*moved, "web A 203.0.113.2"))
        eventually(lambda: pointing_at(bind, "203.0.113") == 1, "the single edit")
        assert pointing_at(bind, "192.0.2") == 20
        workspace.run("approve", "--yes", "--reason", "MassUpdate", "DnsZone/z", expect=0)
        eventually(lambda: pointing_at(bind, "198.51.100") == 20, "the approved edit")


def test_a_mass_update_too_large_for_one_slice_is_held_whole(bind, workspace):
    def write(value):
        workspace.write(backend(bind), zone(f"$GENERATE 1-{LARGE + 1} host$ A {value}"))

    write("192.0.2.1")
    with workspace.daemon() as daemon:
        daemon.wait_for("Synced", timeout=120)
        serial = bind.serial()
        write("198.51.100.1")
        daemon.wait_for("Held", timeout=120)
    assert bind.serial() == serial


def test_values_that_follow_a_reference_never_wait_but_a_new_reference_does(bind, workspace):
    def write(source, value):
        follows = {"fromOutput": {"resource": f"DnsRecord/{source}", "field": "values"}}
        followers = (record(f"host{n}", "A", values=follows) for n in range(12))
        sources = record("a", "A", value), record("b", "A", "203.0.113.1")
        workspace.write(backend(bind), *sources, *followers)

    for value in ("192.0.2.1", "198.51.100.1"):
        write("a", value)
        workspace.apply(expect=0)
    write("b", "198.51.100.1")
    assert workspace.apply(expect=1)["DnsRecord/host0"]["reason"] == "MassUpdate"
    assert pointing_at(bind, "198.51.100") == 13


@pytest.mark.parametrize("server_class", [Bind, Knot])
def test_the_soas_timers_are_enforced_and_its_names_once_they_are_edited(workspace, server_class):
    with server_class() as server:

        def apply(line):
            workspace.write(backend(server), zone(line, WEB, lifecycle={"onRemove": "delete"}))
            return workspace.apply("--yes", expect=0)

        assert apply("@ 300 SOA a.invalid. b.invalid. 7 2h 10m 1w 1m")[SOA]["action"] == "update"
        assert soa(server) == "ns.invalid. admin.invalid. 7200 600 604800 60"
        apply("@ 300 SOA a.invalid. c.invalid. 8 2h 10m 1w 1m")
        assert soa(server) == "a.invalid. c.invalid. 7200 600 604800 60"
        serial = server.serial()
        assert apply("@ 300 SOA a.invalid. c.invalid. 9 2h 10m 1w 1m")[SOA]["action"] == "none"
        assert SOA not in apply("").statuses
        assert server.serial() == serial


def test_an_soa_that_the_key_may_not_change_fails_alone_and_says_what_to_write(workspace):
    with Bind(options=f"update-policy {{ grant {KEY} zonesub A TXT; }};") as server:
        workspace.write(backend(server), zone("@ 300 SOA a b 1 2h 10m 1w 1m", WEB))
        result = workspace.apply(expect=1)
        assert [each for each, status in result.statuses.items() if status != "Synced"] == [SOA]
        message = result[SOA]["message"]
        assert (result[SOA]["status"], "REFUSED" in message) == ("Failed", True)
        workspace.write(backend(server), zone(f"@ {message.rpartition(': ')[2]}", WEB))
        workspace.apply(expect=0)
        assert soa(server).endswith(" 3600 600 604800 60")


def test_a_daemon_holds_the_removal_of_a_shared_name_server(bind, workspace):
    def write(*hosts):
        workspace.write(backend(bind), record("ns", "NS", *hosts, name=ZONE, shared=True))

    write("a.invalid", "b.invalid")
    with workspace.daemon("--interval", "200ms", "--prune-grace", "0s") as daemon:
        daemon.wait_for("Synced")
        write("a.invalid")
        eventually(lambda: "NameServers" in daemon.report().text, "the hold")
        assert "b.invalid." in bind.resolve(ZONE, "NS")
        workspace.run("approve", "--yes", "--reason", "NameServers", "DnsRecord/ns", expect=0)
        eventually(lambda: "b.invalid." not in bind.resolve(ZONE, "NS"), "the approved delete")


def test_an_adoption_that_overwrites_name_servers_or_much_of_a_zone_needs_consent(bind, workspace):
    bind.rebuild(hosts(12))
    lines = ["@ NS typo.invalid.", *hosts(12, network="198.51.100")]
    workspace.write(backend(bind), zone(*lines, lifecycle={"adopt": "always"}))
    held = workspace.apply(expect=1)
    assert (held[NS]["reason"], held[address("host0")]["reason"]) == ("NameServers", "MassUpdate")
    assert (bind.resolve(ZONE, "NS"), pointing_at(bind, "192.0.2")) == (["ns.invalid."], 12)
    with workspace.daemon("--interval", "200ms") as daemon:
        daemon.wait_for("Held")
        workspace.run("approve", "--yes", "--reason", "MassUpdate", "DnsZone/z", expect=0)
        eventually(lambda: pointing_at(bind, "198.51.100") == 12, "the approved adoptions")
        assert bind.resolve(ZONE, "NS") == ["ns.invalid."]
        workspace.run("approve", "--yes", NS, expect=0)
        eventually(lambda: bind.resolve(ZONE, "NS") == ["typo.invalid."], "the name servers")
