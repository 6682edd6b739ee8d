import itertools
import json
import os

from testbed.command import document

_ZONES = itertools.count()


class Zone:
    """A zone of its own in the shared etcd."""

    def __init__(self, etcd):
        self.etcd = etcd
        self.name = f"cli{os.getpid()}n{next(_ZONES)}.test"
        self.path = "/skydns/" + "/".join(reversed(self.name.split("."))) + "/"

    def backend(self, name="internal", lifecycle=None, **spec):
        spec = {"provider": "coredns", "endpoints": [self.etcd.url], "zones": [self.name], **spec}
        return document("Backend", name, spec, **({"lifecycle": lifecycle} if lifecycle else {}))

    def record(self, name, *values, type="A", host=None, **envelope):
        spec = {
            "name": f"{host or name}.{self.name}",
            "type": type,
            "values": list(values or ["10.0.0.1"]),
        }
        return document("DnsRecord", name, spec, **envelope)

    def stored(self):
        return self.etcd.items(self.path)

    def hosts(self):
        """What etcd holds, as {first label: [values]}."""
        found = {}
        for key, text in self.stored().items():
            value = json.loads(text)
            label = key.removeprefix(self.path).partition("/")[0]
            found.setdefault(label, []).append(value.get("host") or value.get("text"))
        return {label: sorted(set(values)) for label, values in found.items()}

    def delete(self, label):
        self.etcd.delete(self.path + label)
        self.etcd.delete(f"{self.path}{label}/", prefix=True)
