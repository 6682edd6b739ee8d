"""What we know of octoDNS's packages: what each says of itself, and what its source shows."""

import json
import sys
from functools import cache
from pathlib import Path

from reconciler.model.value import Value
from reconciler.providers import BackendError
from reconciler.providers.dns.octodns.messages import Abilities, Failure, decode
from reconciler.providers.support.programs import run_blocking

# With -P, the script's neighbours cannot stand in for the modules that a package imports.
COMMAND = (sys.executable, "-P", str(Path(__file__).with_name("child.py")))
_IMPORT_SECONDS = 120


class Traits(Value):
    requests_per_hour: int = 1800
    """Under DigitalOcean's, Hetzner's and DNSimple's limits, with room for other clients."""
    lists_zones: bool = False
    """It creates a zone that a listing lacks, so that listing must be made before the read."""
    hides_disabled: bool = False
    publishes: bool = False
    """The host lists a change at once, but serves it only after the last request of a write."""


_TRAITS = {
    "octodns_azure": Traits(lists_zones=True),
    # It allows 5,000 an hour and 250 a minute.
    "octodns_digitalocean": Traits(requests_per_hour=4000),
    "octodns_ovh": Traits(publishes=True),
    "octodns_powerdns": Traits(requests_per_hour=360_000, hides_disabled=True),
}


def traits_of(path: str) -> Traits:
    return _TRAITS.get(path.partition(".")[0], Traits())


@cache
def abilities_of(path: str) -> Abilities:
    """Ask the installed package, with no request. Raises `ValueError` if it cannot be used."""
    call = json.dumps({"do": "describe", "class": path}).encode() + b"\n"
    try:
        answer = decode(run_blocking(COMMAND, seconds=_IMPORT_SECONDS, stdin=call).output())
    except BackendError as error:
        raise ValueError(f"{path} cannot be loaded: {error}") from None
    if isinstance(answer, Failure):
        raise ValueError(explained(answer))
    assert isinstance(answer, Abilities)
    return answer


def explained(failure: Failure) -> str:
    if failure.kind != "missing":
        return failure.message
    if failure.message == "octodns":
        return "octoDNS is not installed; in a checkout of reconciler: pip install '.[octodns]'"
    return f"there is no module {failure.message}; install its package beside reconciler"
