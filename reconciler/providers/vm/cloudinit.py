"""What a guest's cloud-init is given, whichever way it travels."""

from collections.abc import Iterable
from hashlib import sha256
from secrets import token_hex

from reconciler.model.address import Key
from reconciler.providers.vm.spec import CloudInit

BLANK = "blank"
"""In place of a `fingerprint`, for a guest that is given its name and nothing else."""


def meta_data(instance: str, name: str) -> dict[str, str]:
    return {"instance-id": instance, "local-hostname": name}


def new_instance(key: Key) -> str:
    """Return an `instance-id` that the guest has not seen, so that cloud-init runs again."""
    return f"{key}-{token_hex(4)}"


def fingerprints(key: Key, data: CloudInit) -> tuple[str, ...]:
    """Return one of the user data, and one of the network settings."""
    return fingerprint(key, [data.user_data]), fingerprint(key, [data.network_config])


def fingerprint(key: Key, texts: Iterable[str]) -> str:
    """Stands in for the secret texts in comparisons. The key salts it."""
    return sha256(repr([key, *map(str, texts)]).encode()).hexdigest()
