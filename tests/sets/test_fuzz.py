"""Whatever a template holds, it gives members or an error with file and line, and no secret."""

import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.errors import ManifestError
from tests.manifests.test_fuzz import brief_fuzzing
from tests.mutation import mutated_bytes, mutated_tree

SECRET = "correct-horse-battery"
SEED = """\
apiVersion: reconciler/v1
kind: ResourceSet
name: s
lifecycle: {protect: true}
spec:
  vars: {domain: lab, n: 3, big: 9223372036854775808, pw: {fromEnv: PW}, m: {a: 1.10, b: [x, null]}}
  forEach:
    items: [{name: a, hosts: [x, z]}, {name: b, hosts: []}]
  resources:
    - apiVersion: reconciler/v1
      kind: Record
      name: ${each.name}
      when: ${vars.n > 1}
      spec: {name: "${each.name}.${vars.domain}", value: "${vars.pw}"}
    - apiVersion: reconciler/v1
      kind: ResourceSet
      name: in-${each.name}
      spec:
        vars: {team: "${each.name}"}
        forEach: {items: "${each.hosts.map(h, h + '1')}"}
        resources:
          - apiVersion: reconciler/v1
            kind: Record
            name: ${each}-${vars.team}
            spec: {name: "${each}.${vars.team}", value: "${vars.?ttl.orValue('}')}"}
"""
ATOMS = r"""
    vars each vars.pw vars.domain vars.n vars.big vars.m vars.m.b vars.pw.fromEnv vars.nothing
    each.name each.hosts 0 -1 1u 1e308 9223372036854775807 null true '' 'a' '}' '${' '\x00' '\ud800'
    'é😀' b'\xff' [] {} optional.none() duration('1s') timestamp(0) int '%s' '%.999999999f' '(a*)*b'
"""
FORMS = """
    @+@ @/@ @%@ @*@ -@ !@ @==@ @<@ @?@:@ @[@] @[?@] [@,@] {@:@} {'fromEnv':@} @.?a @.a has(@.a)
    @.map(x,@) @.filter(x,@) @.all(x,@) @.orValue(@) optional.of(@) size(@) string(@) int(@) type(@)
    bytes(@) double(@) dyn(@) @.split(@) @.join(@) @.replace(@,@) @.substring(@) @.upperAscii()
    @.reverse() @.format([@]) @.matches(@) @.sort() @.flatten() base64.encode(bytes(@))
    base64.decode(@) lists.range(@) math.greatest(@) strings.quote(@)
"""


@st.composite
def expressions(draw, depth=3):
    if depth == 0 or draw(st.integers(0, 3)) == 0:
        return draw(st.sampled_from(ATOMS.split()))
    form = draw(st.sampled_from(FORMS.split()))
    return re.sub("@", lambda _: f"({draw(expressions(depth - 1))})", form)


def gives_members_or_explains(tree, monkeypatch, data):
    monkeypatch.setenv("PW", SECRET)
    (tree.directory / "m/set.yaml").write_bytes(data)
    try:
        revision = tree.load()
    except ManifestError as error:
        assert error.problems and SECRET not in str(error)
        for problem in error.problems:
            assert problem.file.endswith("set.yaml") and problem.line and problem.message, problem
    else:
        trees = [each.document.with_tree().tree for each in revision.resources.values()]
        assert SECRET not in str(trees) and "reference-" not in str(trees).lower()


def test_the_seed_is_sound(tree):
    tree.write({"m/set.yaml": SEED})
    reference = {"fromEnv": "PW"}
    assert tree.values() == {"a": reference, "b": reference, "x1-a": "}", "z1-a": "}"}


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("base64.encode(bytes(vars.pw))", "cannot compute with its value"),
        ("vars.pw.substring(0, 1)", "cannot compute with its value"),
        ("string(size(vars.pw))", "cannot compute with its value"),
        ("vars.m[vars.pw]", "cannot compute with its value"),
        ("lists.range(99999).all(a, true)", "budget"),
    ],
)
def test_what_would_give_a_wrong_value_is_an_error(tree, expression, cause):
    tree.write({"m/set.yaml": SEED.replace("${vars.pw}", f"${{{expression}}}")})
    assert re.match(f"m/set.yaml:14: .*{cause}", tree.errors()[0])


@brief_fuzzing
@given(expressions(), st.sampled_from(["name", "when", "value", "text", "key", "items"]))
def test_any_expression_in_any_place(tree, monkeypatch, expression, place):
    document, written = yaml.safe_load(SEED), f"${{{expression}}}"
    record, inner = document["spec"]["resources"]
    container, key, value = {
        "value": (record["spec"], "value", written),
        "text": (record["spec"], "value", f"a{written}"),
        "key": (inner["spec"]["vars"], written, 1),
        "items": (inner["spec"]["forEach"], "items", written),
    }.get(place, (record, place, written))
    container[key] = value
    gives_members_or_explains(tree, monkeypatch, yaml.dump(document, Dumper=yaml.CDumper).encode())


@brief_fuzzing
@given(
    mutated_bytes(SEED.encode())
    | mutated_tree(yaml.safe_load(SEED)).map(lambda t: yaml.dump(t, Dumper=yaml.CDumper).encode())
)
def test_a_damaged_template(tree, monkeypatch, data):
    gives_members_or_explains(tree, monkeypatch, data)
