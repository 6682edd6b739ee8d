import textwrap

import pytest

from reconciler.manifests.loader import Loader
from reconciler.model.errors import ManifestError

BACKEND = """\
apiVersion: reconciler/v1
kind: Backend
name: internal
spec: {provider: coredns, endpoints: ["http://127.0.0.1:9"], zones: [ex.test]}
"""


class Directory:
    """A directory that holds a Backend, and whatever a test adds."""

    def __init__(self, path):
        self.path = path
        self.backend = BACKEND
        self.write("backend.yaml", BACKEND)

    @staticmethod
    def record(name, values="[10.0.0.1]", type="A", extra=""):
        return (
            f"apiVersion: reconciler/v1\nkind: DnsRecord\nname: {name}\n"
            f"spec:\n  name: {name}.ex.test\n  type: {type}\n  values: {values}\n{extra}"
        )

    def write(self, name, *documents):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(documents[0], bytes):
            file.write_bytes(documents[0])
        else:
            file.write_text("---\n".join(map(textwrap.dedent, documents)))
        return file

    def load(self, *roots):
        return Loader([str(root) for root in roots or [self.path]]).load()

    def fields(self):
        manifests = self.load().resources
        return {address: [t.fields for t in m.targets] for address, m in manifests.items()}

    def problems(self, *roots):
        with pytest.raises(ManifestError) as refusal:
            self.load(*roots)
        return [str(each).replace(f"{self.path}/", "") for each in refusal.value.problems]


@pytest.fixture
def directory(tmp_path):
    return Directory(tmp_path / "manifests")
