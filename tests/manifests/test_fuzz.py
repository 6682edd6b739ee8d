"""Whatever a file holds, each document gives a declaration, or an error names the file."""

import os
from pathlib import Path

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reconciler.documents import read_documents
from reconciler.manifests.loader import Loader
from reconciler.model.errors import ManifestError
from tests.manifests import unions
from tests.mutation import mutated_bytes, mutated_tree

EXAMPLES = Path(__file__).parents[2] / "examples"
SEEDS = [
    "---\n".join(file.read_text() for file in sorted((EXAMPLES / name).glob("*.yaml")))
    for name in ("quickstart", "kubernetes", "vm-with-dns")
]
SEEDS += (
    f"""\
apiVersion: reconciler/v1
kind: Backend
name: dns
spec: {{zones: [ex.test], timeout: 5s, {settings}}}
---
apiVersion: reconciler/v1
kind: DnsRecord
name: a
aliases: [b]
lifecycle: {{ignore: [/ttl], protect: true}}
spec: {{name: ex.test, type: MX, values: [10 mail.ex.test], ttl: 60, shared: true}}
"""
    for settings in (
        "provider: cloudflare, apiToken: t, apiUrl: 'http://127.0.0.1:9/client/v4'",
        "provider: rfc2136, server: 127.0.0.1, port: 9, tsig: {name: k, secret: c2VjcmV0}",
    )
)
SEEDS.append(unions.MANIFESTS)
WORDS = st.sampled_from(["file", "web", 3, None])
fuzzing = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "400")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
brief_fuzzing = settings(fuzzing, max_examples=fuzzing.max_examples // 5)


def loads_or_explains(path, data):
    path.write_bytes(data)
    try:
        revision = Loader([str(path)], unions.PROVIDERS).load()
    except ManifestError as error:
        assert error.problems
        assert all(problem.file == str(path) and problem.message for problem in error.problems)
    else:
        declarations = [*revision.backends.values(), *revision.resources.values()]
        trees = [each.document.with_tree().tree for each in declarations]
        declared = {tree["kind"] + "/" + tree["name"] for tree in trees}
        declared |= revision.groups.keys()
        trees = [each.tree for each in read_documents(data, str(path))]
        assert trees
        assert {f"{tree['kind']}/{tree['name']}" for tree in trees} <= declared


@fuzzing
@given(st.sampled_from(SEEDS).flatmap(lambda seed: mutated_bytes(seed.encode())), st.booleans())
def test_damaged_bytes(tmp_path, data, as_json):
    loads_or_explains(tmp_path / ("m.json" if as_json and data[:1] in b"[{" else "m.yaml"), data)


@fuzzing
@given(st.sampled_from(SEEDS).flatmap(lambda seed: mutated_tree(list(yaml.safe_load_all(seed)))))
def test_wrong_values_in_a_sound_structure(tmp_path, documents):
    loads_or_explains(
        tmp_path / "m.yaml", yaml.dump_all(documents, Dumper=yaml.CSafeDumper).encode()
    )


@fuzzing
@given(st.dictionaries(st.sampled_from(["type", "path", "url", "tries", "file"]), WORDS))
def test_any_mixture_of_the_branches_of_a_union(tmp_path, source):
    documents = list(yaml.safe_load_all(unions.MANIFESTS))
    documents[1]["spec"]["source"] = source
    loads_or_explains(tmp_path / "m.yaml", yaml.safe_dump_all(documents).encode())
