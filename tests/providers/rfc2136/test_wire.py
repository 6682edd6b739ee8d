"""The fast paths agree with dnspython."""

import dns.exception
import dns.message
import dns.name
import dns.rdata
import dns.rrset
import pytest
from dns.opcode import QUERY
from dns.rdatatype import AXFR, TXT
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.providers.dns.names import name_text
from reconciler.providers.dns.rfc2136 import rdata, wire
from reconciler.providers.dns.values import to_rdata, value_of

ZONE = dns.name.from_text("example.test")
quick = settings(derandomize=True, max_examples=50, deadline=None, database=None)
labels = st.binary(min_size=1, max_size=8) | st.sampled_from([b"www", b"*", b"Mixed", b"a.b"])
names = st.lists(labels, max_size=4).map(lambda some: dns.name.Name([*some, *ZONE.labels]))
FORMS = {
    "CNAME": "{}",
    "MX": "5 {}",
    "SRV": "1 2 3 {}",
    "SOA": "{0} {0} 1 2 3 4 5",
    "RP": "{0} {0}",
}


def reply_with(rrsets):
    query = dns.message.make_query(ZONE, AXFR)
    reply = dns.message.make_response(query)
    reply.answer += rrsets
    return reply.to_wire(), query.to_wire()


@quick
@given(st.lists(st.tuples(names, st.sampled_from(sorted(FORMS)), names), max_size=8))
def test_compressed_names_are_read_as_dnspython_wrote_them(rows):
    rrsets = [
        dns.rrset.from_text(owner, 60, "IN", kind, FORMS[kind].format(target))
        for owner, kind, target in rows
    ]
    found = wire.parse(*reply_with(rrsets)).answers
    assert [(each.name, each.type, each.ttl, each.data.lower()) for each in found] == [
        (name_text(each.name), each.rdtype, 60, each[0].to_wire().lower()) for each in rrsets
    ]


@quick
@given(names)
def test_any_name_is_written_so_that_dnspython_reads_it(name):
    packed = wire.pack(wire.write_name(name_text(name), "example.test"), TXT, 60, b"\1x")
    message = dns.message.from_wire(wire.render(QUERY, "example.test", AXFR, [packed]))
    assert message.answer == [dns.rrset.from_text(name, 60, "IN", "TXT", "x")]


@quick
@given(st.text(max_size=20) | st.sampled_from(["x" * 255, "x" * 256, "é" * 128]))
def test_text_is_encoded_as_dnspython_does(text):
    assert rdata.encode("TXT", text) == to_rdata("TXT", text).to_wire()
    assert rdata.decode("TXT", rdata.encode("TXT", text)) == text


@quick
@given(st.lists(st.binary(max_size=6), min_size=1, max_size=3))
def test_any_strings_are_decoded_as_dnspython_does(strings):
    data = b"".join(bytes([len(each)]) + each for each in strings)
    assert rdata.decode("TXT", data) == value_of(dns.rdata.from_wire("IN", TXT, data, 0, len(data)))


@quick
@given(
    st.tuples(st.just("CNAME"), (names | st.just(dns.name.root)).map(str))
    | st.tuples(st.just("A"), st.ip_addresses(v=4).map(str))
    | st.tuples(st.just("AAAA"), st.ip_addresses(v=6).map(str))
)
def test_addresses_and_aliases_are_converted_as_dnspython_does(pair):
    kind, parsed = pair[0], to_rdata(*pair)
    assert rdata.decode(kind, parsed.to_wire()) == value_of(parsed)
    assert rdata.encode(kind, value_of(parsed)) == parsed.to_digestable()


def test_data_that_dnspython_rejects_is_shown_in_the_generic_form():
    assert rdata.decode("AAAA", b"\1\2") == r"\# 2 0102"


def test_a_reply_cut_anywhere_is_no_reply():
    reply, request = reply_with([dns.rrset.from_text(ZONE, 60, "IN", "MX", "5 m.example.test.")])
    for size in range(len(reply)):
        with pytest.raises(dns.exception.FormError):
            wire.parse(reply[:size], request)


def test_a_name_that_points_to_itself_is_no_reply():
    reply, request = reply_with([])
    with pytest.raises(dns.exception.FormError):
        wire.parse(reply[:12] + b"\xc0\x0c" + reply[-4:], request)


def test_an_echo_or_the_reply_to_another_request_is_no_reply():
    reply, request = reply_with([])
    for wrong in (request, bytes([reply[0] ^ 1]) + reply[1:]):
        with pytest.raises(dns.exception.FormError):
            wire.parse(wrong, request)
