"""The estate of each site. A new feature adds a module here, and a line to `PARTS`."""

from mistakes.part import Part
from mistakes.parts.bundle import Bundle
from mistakes.parts.database import Database
from mistakes.parts.followers import LiveSet, Source
from mistakes.parts.git import Git
from mistakes.parts.records import Records
from mistakes.parts.release import Release
from mistakes.parts.rollout import Rollout
from mistakes.parts.root import Terraform
from mistakes.parts.tenants import Tenants
from mistakes.parts.zone import SmallZone, Zone

# A mistake in DNS costs no process, so there are more of those parts.
PARTS: dict[str, type[Part]] = {
    **{f"rec{number}": Records for number in range(6)},
    **{f"zone{number}": Zone for number in range(2)},
    **{f"small{number}": SmallZone for number in range(4)},
    "set0": Tenants,
    "live0": LiveSet,
    "source0": Source,
    "pg0": Database,
    "bun0": Bundle,
    "rel0": Release,
    "wave0": Rollout,
    "root0": Terraform,
    "git0": Git,
}
