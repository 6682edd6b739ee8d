"""Hypothesis strategies that damage sound input."""

import copy

from hypothesis import strategies as st

_FRAGMENTS = [
    *(bytes([byte]) for byte in b"\0\t\n\r !\"#%&'*,-:<>?@[\\]`{|}~\x80\xff"),
    *(b"---\n", b"<<: ", b"&a ", b"*a ", b"!!binary ", b"\\ud800", b"\xef\xbb\xbf", b"9" * 5000),
]
_ODD = [
    *(None, True, -1, 0, 2**70, 1.5, 1e308, "", " ", ".", "..", "/", "*", "~x", "a\0b", "a\nb"),
    *(
        "x" * 3000,
        "9" * 5000,
        "http://[",
        "http://a:b",
        "xn--",
        "²",
        [],
        [None],
        [[]],
        {},
        {"a": None},
    ),
    *({"fromEnv": "X"}, {"fromEnv": None}, {"fromFile": "~x/y"}, [{"fromEnv": "X"}]),
    {"fromOutput": {"resource": "DnsRecord/foo", "field": "name"}},
]


@st.composite
def mutated_bytes(draw, data):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        end = start + draw(st.sampled_from([0, 0, 1, 5, 40, len(data)]))
        data = data[:start] + draw(st.sampled_from([b"", *_FRAGMENTS])) + data[end:]
    return data


@st.composite
def mutated_tree(draw, tree):
    tree = copy.deepcopy(tree)
    for _ in range(draw(st.integers(1, 2))):
        places = list(_places(tree))
        if places:
            container, key = draw(st.sampled_from(places))
            if draw(st.integers(0, 9)) == 0:
                del container[key]
            else:
                container[key] = copy.deepcopy(draw(st.sampled_from(_ODD) | st.text(max_size=8)))
    return tree


def _places(tree):
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from _places(tree[key])
