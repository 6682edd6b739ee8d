"""cloud-init's VMware datasource reads these keys of a VM's advanced settings."""

import json
from base64 import b64encode
from collections.abc import Mapping

from reconciler.providers import Key
from reconciler.providers.vm.cloudinit import fingerprint, meta_data
from reconciler.providers.vm.spec import VirtualMachine

KEYS = (
    "guestinfo.metadata",
    "guestinfo.metadata.encoding",
    "guestinfo.userdata",
    "guestinfo.userdata.encoding",
)


def settings_for(key: Key, spec: VirtualMachine) -> dict[str, str]:
    if not spec.cloud_init:
        return {}
    metadata = meta_data(key, spec.name)
    if network := spec.cloud_init.network_config:
        metadata |= {"network": _encoded(network), "network.encoding": "base64"}
    values = (
        _encoded(json.dumps(metadata)),
        "base64",
        _encoded(spec.cloud_init.user_data),
        "base64",
    )
    return dict(zip(KEYS, values, strict=True))


def fingerprint_of(key: Key, settings: Mapping[str, str]) -> str:
    values = [settings.get(name, "") for name in KEYS]
    return fingerprint(key, values) if any(values) else ""


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()
