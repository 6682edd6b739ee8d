"""One valid version of all the manifests."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reconciler.documents import Document
from reconciler.manifests.copies import Checkout, Copy, Input
from reconciler.manifests.references import Reference
from reconciler.model.address import Address, Key, kind_of, whole_of
from reconciler.model.errors import Problem
from reconciler.model.group import Group
from reconciler.model.item import Item, SetState
from reconciler.model.lifecycle import Lifecycle
from reconciler.model.target import Target, Unplaced
from reconciler.model.value import PartlyCompared, Value, field
from reconciler.providers.contract.bundled import KeepsSecrets
from reconciler.providers.contract.fields import Fields, Origin
from reconciler.providers.contract.kinds import ServedKind, kinds_of
from reconciler.providers.contract.provider import BaseProvider
from reconciler.providers.support.inputs import Lister

if TYPE_CHECKING:
    from reconciler.manifests.git.remote import Remote
    from reconciler.manifests.parts import Part

NO_SPEC: Mapping[str, Any] = {}


class Backend(PartlyCompared):
    unshown = ("document",)
    uncompared = ("document",)

    name: str
    provider_name: str
    provider: type[BaseProvider]
    placement: Fields
    spec: Mapping[str, Any]
    """As written, so it can hold a password."""
    references: tuple[Reference, ...]
    directory: Path
    lifecycle: Lifecycle
    locators: Mapping[str, str]
    document: Document
    copies: Mapping[Input, Copy] | None = None
    open_zones: bool = False
    """It lists no zones, so `spec` has been given those of the manifests that name it."""

    def origin(self) -> Origin:
        return _origin(self.directory, self.copies or {})


class Manifest(PartlyCompared, gc=False):
    unshown = ("document",)
    uncompared = ("document",)

    address: Address
    backend: Backend
    spec: Mapping[str, Any]
    """Needed only to fill in references, so one without any may have `NO_SPEC`."""
    references: tuple[Reference, ...]
    targets: tuple[Target, ...]
    """Empty while there are references."""
    place: tuple[str, Key] | None
    lifecycle: Lifecycle
    depends_on: tuple[Address, ...]
    aliases: tuple[Address, ...]
    source: str
    directory: Path
    document: Document
    parent: Address = ""
    """The zone that it was expanded from."""
    copies: Mapping[Input, Copy] | None = None
    """Its inputs as they were loaded. Holding them keeps their copies from being removed."""
    items: tuple[Item, ...] = ()
    """The sets that made it, outermost first."""
    fault: Unplaced | None = None
    """Set if it is no resource, but only reports the trouble of the set at its address."""

    @property
    def kind(self) -> ServedKind:
        return kinds_of(self.backend.provider)[kind_of(self.address)]

    @property
    def is_group(self) -> bool:
        return not self.fault and bool(self.kind.member_kind)

    def origin(self) -> Origin:
        """For validating the spec once its references have values."""
        return _origin(self.directory, self.copies or {})


def _origin(directory: Path, copies: Mapping[Input, Copy]) -> Origin:
    def locate(path: Path, files: Lister | None) -> Path:
        copy = copies.get(Input(path, files))
        return copy.path if copy else path

    return Origin(directory, set(), locate)


class BrokenUnit(Value):
    digest: str
    """Of its files as they are now, which tells whether a later commit has touched them."""
    problems: tuple[str, ...]
    kept: tuple[str, ...]
    """The `source` of each file that is enforced as it last was."""


class Revision(PartlyCompared):
    unshown = ("parts", "loaded")
    uncompared = ("checkout", "parts", "loaded")

    backends: Mapping[str, Backend]
    resources: Mapping[Address, Manifest] = field(default_factory=dict)
    aliases: Mapping[Address, Address] = field(default_factory=dict)
    wanted: Mapping[Address, tuple[str, ...]] = field(default_factory=dict)
    """The outputs that are referred to."""
    blank: frozenset[str] = frozenset()
    """Files with nothing in them. They were more likely cut short than emptied on purpose."""
    digest: str = ""
    groups: Mapping[Address, tuple[Group, ...]] = field(default_factory=dict)
    """Those that the loader has expanded, each with a part for each of its backends."""
    prefixes: Mapping[str, Address] = field(default_factory=dict)
    """The groups that a render expands, by what the addresses of their members start with."""
    commit: str = ""
    """With Git as the source."""
    author: str = ""
    subject: str = ""
    problems: tuple[Problem, ...] = ()
    """Those of units that are broken, and so left out or kept as they last were."""
    broken: tuple[BrokenUnit, ...] = ()
    warnings: tuple[Problem, ...] = ()
    """About what a zone leaves out. Those about a resource are in its targets."""
    checkout: Checkout | None = None
    """The commit's files, which are removed once no revision holds them."""
    remote: "Remote | None" = None
    sets: Mapping[Address, SetState] = field(default_factory=dict)
    failures: tuple[Problem, ...] = ()
    """The problems of items and inputs, which stop only their own members."""
    parts: Sequence["Part"] = ()
    """What it was merged from."""
    loaded: "Revision | None" = None
    """If live inputs have added members, the revision without them."""

    def manifest_of(self, address: Address) -> Manifest | None:
        """The manifest that declares an address, itself or as a member of its bundle."""
        if manifest := self.resources.get(whole_of(address)):
            return manifest
        while self.prefixes and (address := address.rpartition("/")[0]):
            if group := self.prefixes.get(address):
                return self.resources[group]
        return None

    def keepers_of(self, reference: Reference, own: str) -> list[str]:
        """The Backends that a `fromSecret` in the Backend `own` may mean. It takes exactly one."""
        keepers = [
            n for n, each in self.backends.items() if issubclass(each.provider, KeepsSecrets)
        ]
        if reference.backend:
            return [name for name in keepers if name == reference.backend]
        return [own] if own in keepers else keepers

    def declares(self, address: Address) -> bool:
        return address in self.resources or address in self.groups
