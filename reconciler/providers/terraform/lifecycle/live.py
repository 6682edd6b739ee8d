"""The provider's view of an object that exists."""

from collections.abc import Mapping

from reconciler.model.value import Value
from reconciler.providers.terraform.lifecycle.memo import Memo
from reconciler.providers.terraform.values.instance import Instance


class Live(Value):
    instance: Instance
    memo: Memo
    """As this read leaves it."""
    hashes: Mapping[str, str]
    """As `Stored.hashes`."""
    outputs: Mapping[str, object]
    notes: tuple[str, ...] = ()
    taint: str = ""
    """Why its create failed half-way, if it did."""
    distrust: str = ""
    """Why the read may be false, so that nothing is written on its word alone."""
    blanked: tuple[str, ...] = ()
    """Declared attributes that were set and now read as empty, as they do from a broken proxy."""
    lingering: tuple[str, ...] = ()
    """Secrets that are no longer declared, and that no read shows to be gone."""
    renamed: bool = False
    """The manifest gives it another name than it has."""
    unrecorded: bool = False
    """It was looked up, and no state of it is stored yet."""
    lent: tuple[tuple[str, str, str], ...] = ()
    """Elements of its sets that other resources stand for: the attribute, element and address."""
