"""`substitute` on a bundle."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.errors import ManifestError
from reconciler.model.secrets import Secrets, mask
from reconciler.providers import SpecError
from reconciler.providers.kubernetes.bundles.substitution import Substitution
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.kubernetes.objects.parsing import objects_in
from testbed.command import document
from tests.manifests.test_fuzz import brief_fuzzing
from tests.providers.kubernetes.objects import config_map, deployment, secret, thing, write_files

VALUES = {"N": "3", "V": "1.10", "Q": '"', "E": "", "L": "[a, 1]", "Y": "a: b #c", "PW": "[x]"}
VALUES |= {"H": "www.shop.test", "LONG": "a" * 2**20}


def filled(body):
    return Substitution(VALUES, ["PW"], Secrets()).filled(body)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("${N}", 3),
        ("n${N}", "n3"),
        ("${V}", "1.10"),
        ("${Q}${N}${Q}", "3"),
        ("${L}", ["a", 1]),
        ("${Y}", "a: b #c"),
        ("${PW}", "[x]"),
        ("${E}", None),
        ("${E:=no}", "no"),
        ("${UNSET:=true}", True),
        ("${UNSET:-${V}-${N}}}", "1.10-3}"),
        ("${N:=${UNSET}}", 3),
        ("$${UNSET} $N $$ $(N)", "${UNSET} $N $ $(N)"),
        ("${H:0:3}|${H:4}|${H: -4}|${H:99}|${#H}", "www|shop.test|test||13"),
        (
            "${H/./-}|${H//./-}|${H/#www/a}|${H/%test/${N}}",
            "www-shop.test|www-shop-test|a.shop.test|www.shop.3",
        ),
        ("${H#*.}|${H##*.}|${H%.*}|${H%%.*}|${H#x}", "shop.test|test|www.shop|www|www.shop.test"),
        (
            r"${H^}|${H^^}|${H//./\/}|${H/www./}",
            "Www.shop.test|WWW.SHOP.TEST|www/shop/test|shop.test",
        ),
    ],
)
def test_a_field_is_filled_and_typed(written, value):
    assert filled(thing("a/v1", "A", "a", spec={"x": written}))["spec"] == {"x": value}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (config_map("a", x="${UNSET}"), "data/x, UNSET, which"),
        (config_map("a", x="${N:?no}"), "no form"),
        (config_map("a", x="${N:one}"), "no form"),
        (config_map("a", x="${UNSET:0:1}"), "UNSET, which"),
        (config_map("a-${PW:1:1}"), "PW is secret"),
        (config_map("a", x="${N:=open"), "no form"),
        (config_map("a", x="${H///" * 12 + "}" * 12), "at most 4 MiB"),
        (config_map("a", x="${LONG##*x}"), "at most 16 KiB"),
        (config_map("a-${PW}"), "PW is secret"),
        (config_map("a", **{"${PW}": "x"}), "PW is secret"),
        (secret("a", x="pass${word}"), "stringData/x, a name, which"),
    ],
)
def test_what_cannot_be_filled_is_an_error(body, cause):
    with pytest.raises(SpecError, match=cause):
        filled(body)


def test_a_part_of_a_secret_is_secret():
    substitution = Substitution(VALUES, ["H"], Secrets())
    body = substitution.filled(config_map("a", part="${H:4:2}", size="${#H}", other="${N}"))
    assert substitution.secret_places(body) == ("/data/part", "/data/size")


PIECES = r"""
    ${ ${PW ${PW} ${#PW} ${N ${L} ${E ${Q} ${D} ${UNSET } } } : := :- = # ## % %% / // /# /% ^^ , $
    $$ 0 2 -3 999999999 * ? [ ] [^a-] [z-a] { " ' \ a é *a*a*a*a*a*a*b ${N:= ${N//3/ ${PW: ${PW/
"""


@brief_fuzzing
@given(
    st.lists(st.sampled_from([*PIECES.split(), " ", "\n", "\0"]), max_size=12).map("".join),
    st.sampled_from(["spec/x", "data/x", "metadata/name", "metadata/labels", "kind", "key"]),
)
def test_any_text_is_filled_or_explained_and_shows_no_secret(text, place):
    """What is not masked is the same with another secret."""

    def shown(password):
        values = VALUES | {"PW": password, "D": "{a: &a [1], b: *a, 1: .nan, c: 2001-01-01}"}
        substitution = Substitution(values, ["PW"], Secrets())
        try:
            (found,) = objects_in(json.dumps(body).encode(), "a.yaml", fill=substitution.filled)
        except ManifestError as error:
            assert re.match(r"a\.yaml:1: .", str(error)) and password not in str(error)
            return None
        json.dumps(found, allow_nan=False)
        return found, substitution.secret_places(found)

    path, value = (["spec", text], "x") if place == "key" else (place.split("/"), text)
    body = trees.replaced(thing("a/v1", "A", "a"), path, value)
    if (one := shown("open-sesame")) and (other := shown("3[7,'Zq']")):
        assert mask(one[0], "", one[1]) == mask(other[0], "", one[1])


def test_an_object_can_opt_out():
    body = config_map("script", run="echo ${HOME}")
    body["metadata"]["labels"] = {"kustomize.toolkit.fluxcd.io/substitute": "disabled"}
    assert filled(body) == body


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize("source", [{"files": "app/all.yaml"}, {"kustomize": "app"}])
def test_a_bundle_is_filled_and_masked_and_an_unset_name_changes_nothing(
    workspace, declare, cluster, namespace, source
):
    def write(pin, **values):
        workspace.env["PIN"] = pin
        values["PIN"] = {"fromEnv": "PIN"}
        declare(document("KubernetesBundle", "app", {**source, "substitute": values}))

    def live():
        spec = cluster.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/web")["spec"]
        return spec["replicas"], [
            e["value"] for e in spec["template"]["spec"]["containers"][0]["env"]
        ]

    env = [{"name": "N", "value": "${N}"}, {"name": "LOGIN", "value": "me:${PIN}"}]
    web = json.dumps(deployment("${NAME:=web}", {"env": env}, replicas="${N}"))
    files = {"all.yaml": web, "kustomization.yaml": "resources: [all.yaml]"}
    write_files(workspace.manifests / "app", files)
    write_files(workspace.manifests, {".reconcilerignore": "app"})
    write("q1", N=2)
    workspace.apply(expect=0)
    assert live() == (2, ["2", "me:q1"])

    write("z7", N=1)
    (entry,) = workspace.plan(expect=3).json["resources"]
    changes = [(each["live"], each["desired"]) for each in entry["diff"]]
    assert changes == [(2, 1), ("2", "1"), ("(secret)", "(secret)")]

    write("z7")
    message = workspace.apply("--yes", expect=1)["KubernetesBundle/app"]["message"]
    assert "N, which `substitute` does not set" in message
    assert live() == (2, ["2", "me:q1"])
