import json

import pytest
import yaml

from reconciler.documents import read_documents, typed
from reconciler.documents.writer import write_documents

CLEAN = """\
apiVersion: reconciler/v1
kind: DnsRecord
name: web
spec:
  name: web.ex.test
  type: A
  values:
    - 10.0.0.1
  ttl: 60
"""
AS_JSON = json.dumps(yaml.safe_load(CLEAN), indent="\t")

SAME = {
    "bom": b"\xef\xbb\xbf" + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "empty documents": f"---\n---\n# note\n---\n{CLEAN}---\n...\n".encode(),
    "joined files with a bom": f"# one\n---\n\ufeff{CLEAN}".encode(),
    "no final newline": CLEAN.rstrip().encode(),
    "quoted ttl": CLEAN.replace("60", '"60"').encode(),
    "lower-case type": CLEAN.replace("type: A", "type: a").encode(),
    "merge key": CLEAN.replace("  ttl: 60", "  <<: [&t {ttl: 60, type: TXT}, {ttl: 5}]").encode(),
    "anchor": CLEAN.replace("name: web\n", "name: &n web\naliases: []\n").encode(),
    "empty optional field": (CLEAN + "dependsOn:\nlifecycle:\n").encode(),
}


@pytest.mark.parametrize("data", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(directory, data):
    directory.write("web.yaml", CLEAN)
    clean = directory.fields()
    directory.write("web.yaml", data)
    assert directory.fields() == clean
    assert clean["DnsRecord/web"][0]["ttl"] == 60


@pytest.mark.parametrize("text", [AS_JSON, f"[{AS_JSON}]", f"\ufeff{AS_JSON}\r\n[]\n"])
def test_json_reads_as_yaml_does(directory, text):
    file = directory.write("web.yaml", CLEAN)
    clean = directory.fields()
    file.unlink()
    directory.write("web.JSON", text.encode())
    assert directory.fields() == clean


@pytest.mark.parametrize(
    "text", ["no", "1.10", "0400", "12:30", "=", "null", "~", "1e3", "2026-01-01", "${x}", "0x1F"]
)
def test_unquoted_text_stays_as_typed(directory, text):
    directory.write("t.yaml", directory.record("t", f"\n    - {text}", "TXT"))
    assert list(directory.fields()["DnsRecord/t"][0]["values"]) == [text]


def test_free_form_data_is_typed_as_kubectl_types_it():
    (document,) = read_documents(b"[no, y, 0400, 1.10, 12:30, '1', 1_000, 1e3, ~, =, 1.2.3]", "f")
    assert typed(document.tree) == [
        False, True, 256, 1.1, "12:30", "1", 1000, 1000.0, None, "=", "1.2.3",
    ]  # fmt: skip


def test_what_is_written_reads_back_the_same():
    tree = {"a": ["y", "1e3", "0400", "", "null", "two\nlines\n", "é", 5, True, None], "on": "*.x"}
    (document,) = read_documents(write_documents([tree]).encode(), "f.yaml")
    assert typed(document.tree) == tree
