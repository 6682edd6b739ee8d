"""Which name an etcd key belongs to.

`a.example.com` has the bare key `<prefix>/com/example/a`, and leaves below it. A leaf looks just
like the bare key of a longer name, so ours start with `+`, which no name does.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from reconciler.model.value import Value
from reconciler.providers.dns.coredns.etcd import Span, decoded
from reconciler.providers.dns.coredns.gateway import Json
from reconciler.providers.dns.coredns.services import (
    DEFAULT_TTL,
    LAYOUT,
    MARK,
    Service,
    manager_of,
    parse,
    record_in,
)
from reconciler.providers.dns.records import Claim

UNREADABLE = "(not a valid record)"
FENCE_KEYS = ("%0/fence", "%1")

_OUR_LEAF = re.compile(r"\+([A-Z]+)-\d+")
# As CoreDNS's manual, external-dns and Terraform number their leaves, or no label at all.
_LEAF_ID = re.compile(r"x?\d+|(?=.*\d)[0-9a-f]{6,}(-[0-9a-f]{4,})*|.*[^a-z0-9_*-].*")


def fence(name: str) -> dict[str, Service]:
    """Keys below a name that keep its group working when a child's bare key lies among its leaves.

    CoreDNS gives up on groups when it finds two at the least depth. But it stops measuring depths
    at a key without a group that is less deep than the first, and then goes by the first key's
    group. These two sort first, and answer nothing: a CNAME to the name itself is dropped as a
    loop, and an SRV on port -1 is skipped.
    """
    inert = {"host": name, "port": -1, "priority": 65535}
    return dict(zip(FENCE_KEYS, ({**inert, "group": f"{name}."}, inert), strict=True))


class Role(Enum):
    BARE = auto()
    LEAF = auto()
    FENCE = auto()


class Stored(NamedTuple):
    """One key, decoded. A tuple, as those are much quicker to build than frozen dataclasses."""

    key: str
    name: str
    role: Role
    raw: str
    """The value in base64, as it came."""
    revision: str
    created: str
    type: str = ""
    value: str = UNREADABLE
    ttl: int = DEFAULT_TTL
    claim: Claim | None = None
    manager: str = ""
    layout: str = ""
    grouped: bool = False
    """Whether its `group` is its name."""
    leaks: bool = False
    """It has a host and no group, so it is part of the answers for the names above."""
    junk: bool = False

    @property
    def our_leaf(self) -> bool:
        return self.key.rpartition("/")[2].startswith("+")

    def service(self) -> Service:
        return parse(decoded(self.raw)) or {}


class Keyspace(Value):
    prefix: str
    zone: str

    def bare(self, name: str) -> str:
        return "/".join((self.prefix, *reversed(name.split("."))))

    def home(self, name: str, rtype: str) -> str:
        """Where leaves go. Anywhere else, the apex would answer with every address in the zone."""
        apex = name == self.zone and rtype in ("A", "AAAA")
        return self.bare(name) + ("/dns/apex/" if apex else "/")

    def around(self, name: str) -> Span:
        """The bare key and all below it. Also, unavoidably, siblings such as `<name>-2`."""
        bare = self.bare(name)
        return Span(bare, bare + "0")

    def own(self, name: str) -> list[Span]:
        """All keys of the name, except the leaves that other tools have named."""
        bare = self.bare(name)
        apex = self.around(f"apex.dns.{name}")
        return [Span(bare, bare + "\0"), Span(bare + "/%", bare + "/,"), apex]

    def ancestors(self, name: str) -> list[str]:
        """Nearest first, up to the apex."""
        found = []
        while name != self.zone and name:
            found.append(name := name.partition(".")[2])
        return found

    def decode(self, pair: Json) -> Stored:
        key, raw = decoded(pair["key"]), pair.get("value", "")
        service = parse(decoded(raw))
        labels = key[len(self.prefix) + 1 :].split("/")[::-1]
        stripped, role = self._place(labels, service or {})
        name = ".".join(labels[stripped:])
        if role is not Role.FENCE and name == f"apex.dns.{self.zone}":
            name, role = self.zone, Role.LEAF
        # As an inner zone leaves its addresses, once it is no zone. They have to be moved.
        group = (service or {}).get("group", "")
        misplaced = labels[0].startswith("+") and name == f"apex.dns.{group[:-1]}"
        name = group[:-1] if misplaced else name
        revision, created = pair["mod_revision"], pair["create_revision"]
        place = key, name, role, raw, revision, revision if created == revision else created
        ours = _OUR_LEAF.fullmatch(labels[0])
        if role is Role.FENCE:
            return Stored(*place, junk=service != fence(name)["/".join(labels[:stripped][::-1])])
        if service is None:
            return Stored(*place, type=ours[1] if ours else "", junk=True)
        reverse = role is Role.BARE and name.endswith(".arpa") and not service.get(LAYOUT)
        rtype, value = record_in(service, reverse=reverse)
        if ours and ours[1] != rtype:
            rtype, value = ours[1], UNREADABLE
        return Stored(
            *place,
            rtype,
            value or UNREADABLE,
            service.get("ttl") or DEFAULT_TTL,
            Claim.find(service.get(MARK, "")),
            manager_of(service),
            service.get(LAYOUT, ""),
            grouped=group.removesuffix(".") == name and not misplaced,
            leaks=not group and bool(service.get("host")),
        )

    def _place(self, labels: list[str], service: Service) -> tuple[int, Role]:
        """How many of the key's last segments are no part of its name."""
        last = labels[0]
        if last.startswith("+"):
            return 1, Role.LEAF
        if last == FENCE_KEYS[1]:
            return 1, Role.FENCE
        if "/".join(labels[1::-1]) == FENCE_KEYS[0]:
            return 2, Role.FENCE
        depth = len(labels) - self.zone.count(".") - 1
        group, parent = service.get("group", "").removesuffix("."), ".".join(labels[1:])
        if depth < 1 or group == f"{last}.{parent}":
            return 0, Role.BARE
        if 0 < service.get("targetstrip", 0) <= depth:
            return service["targetstrip"], Role.LEAF
        numbered = depth > 1 and labels[-1] != "arpa" and _LEAF_ID.fullmatch(last)
        if group == parent or numbered or parent == f"apex.dns.{self.zone}":
            return 1, Role.LEAF
        return 0, Role.BARE
