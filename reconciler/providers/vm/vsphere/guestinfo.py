"""cloud-init's VMware datasource reads these keys of a VM's advanced settings."""

import gzip
import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping

from reconciler.providers import Key, SpecWarning
from reconciler.providers.vm.cloudinit import fingerprint, meta_data
from reconciler.providers.vm.size import KIB, MIB
from reconciler.providers.vm.spec import VirtualMachine

_METADATA, _USER_DATA = "guestinfo.metadata", "guestinfo.userdata"
_PLAIN, _COMPRESSED = "base64", "gzip+base64"
_LONGEST = 64 * KIB
"""The most of one value that reaches a guest."""


def settings_for(instance: str, spec: VirtualMachine) -> dict[str, str]:
    if not spec.cloud_init:
        return {}
    metadata = meta_data(instance, spec.name)
    if network := spec.cloud_init.network_config:
        metadata |= {"network": _base64(network.encode()), "network.encoding": _PLAIN}
    settings = {}
    for name, text in ((_METADATA, json.dumps(metadata)), (_USER_DATA, spec.cloud_init.user_data)):
        settings[name], settings[f"{name}.encoding"] = _encoded(text)
    return settings


def fingerprint_of(key: Key, settings: Mapping[str, str]) -> str:
    """Of the contents, so that how they were compressed is no difference."""
    values = [
        part
        for name in (_METADATA, _USER_DATA)
        for part in _uncompressed(settings.get(name, ""), settings.get(f"{name}.encoding", ""))
    ]
    return fingerprint(key, values) if any(values) else ""


def warnings_for(spec: VirtualMachine) -> tuple[SpecWarning, ...]:
    if not spec.cloud_init or len(_encoded(spec.cloud_init.user_data)[0]) <= _LONGEST:
        return ()
    message = "even compressed it is over 64 KiB, which vSphere may not pass to the guest"
    return (SpecWarning("/cloudInit/userData", message),)


def _encoded(text: str) -> tuple[str, str]:
    if len(plain := _base64(text.encode())) <= _LONGEST:
        return plain, _PLAIN
    return _base64(gzip.compress(text.encode(), mtime=0)), _COMPRESSED


def _uncompressed(value: str, encoding: str) -> tuple[str, str]:
    if encoding != _COMPRESSED:
        return value, encoding
    try:
        # Bounded, since anyone who may edit the VM can have written it.
        content = zlib.decompressobj(wbits=31).decompress(b64decode(value), 4 * MIB)
    except (ValueError, zlib.error):  # then it is not what we wrote, and differs as it is
        return value, encoding
    return _base64(content), _PLAIN


def _base64(content: bytes) -> str:
    return b64encode(content).decode()
