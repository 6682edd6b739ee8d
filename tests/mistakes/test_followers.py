"""What the checker takes a `DnsSource` to declare, wherever its file is cut."""

from contextlib import suppress
from types import SimpleNamespace

from mistakes.files import Files, documents_in
from mistakes.parts.followers import Source


def test_a_cut_source_declares_its_records_only_while_it_finds_the_ingresses():
    api = SimpleNamespace(make_namespace=lambda name: name)
    lab = SimpleNamespace(api=api, etcd=None)
    source = Source("source0", SimpleNamespace(site="files", lab=lab))
    source._targets["i0"] = "192.0.2.1"
    files = Files()
    files.put("follower.yaml", source._manifest())
    text = files["follower.yaml"]

    last_lines = set()
    for cut in (text[:end] for end in range(len(text))):
        for manifest in documents_in(cut):
            with suppress(KeyError, TypeError):
                if list(source.declares(manifest, files)):
                    last_lines.add(cut.rstrip().rpartition("\n")[2].strip())

    assert last_lines == {
        "zone: source0.files.test",
        "namespaces:",
        "- files-source0",
        "kinds:",
        "- Ingress",
        "selector:",
        "selector: tier",
        "selector: tier=web",
    }
