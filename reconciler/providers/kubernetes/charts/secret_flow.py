"""Finds what a program has made of a secret, by running it again with a decoy in its place.

Whatever comes out the same is public. All else is secret, however it was encoded, cut or hashed.
Bundles and releases, charts and kustomizations are all masked this way. A decoy gives its secret
away, so nothing that is made from one may be shown.
"""

import re
import string
from collections.abc import Awaitable, Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Any, TypeVar

from reconciler.model import pointer
from reconciler.model.secrets import MASK, Secrets
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.kubernetes.client.keys import Object

Input = TypeVar("Input")
Output = TypeVar("Output")

# Other punctuation stays, since it gives a URL, a key or a JSON text the shape that a chart parses.
_ALPHABETS = (string.ascii_lowercase, string.ascii_uppercase, string.digits, "$%^&*!;?~()<>|")
_SHIFTED = str.maketrans("".join(_ALPHABETS), "".join(each[1:] + each[0] for each in _ALPHABETS))
_PUNCTUATION = re.compile(r"[^\w\s]|_", re.ASCII)
_NAMES = ("/apiVersion", "/kind", "/metadata/name", "/metadata/namespace")
_SHORTEST_QUOTED = 6
_ONLY_WITH_SECRETS = (
    "it fails with the secret values, but not with others of their shape; "
    "its message may quote one, so run it by hand to see that"
)


def decoy(value: Any) -> Any:
    """Another value of the same shape, which differs in every letter and digit."""
    match value:
        case dict():
            return {name: decoy(item) for name, item in value.items()}
        case list():
            return list(map(decoy, value))
        case bool():
            return not value
        case int() | float():
            return type(value)(format(Decimal(repr(value)), "f").translate(_SHIFTED))
        case str():
            shifted = re.sub(r"[^\0-\x7f]", _other_letter, value.translate(_SHIFTED))
            return shifted if shifted != value else "x" * len(value) or "x"
        case _:
            return value


def with_decoys(
    values: Object, places: Iterable[str], other: Callable[[Any], Any] = decoy
) -> Object:
    decoyed = values
    for place in places:
        decoyed = trees.replaced(
            decoyed, pointer.split(place), other(pointer.lookup(values, place))
        )
    return decoyed


async def render_decoys(
    render: Callable[[Object], Awaitable[Output]],
    values: Object,
    places: Sequence[str],
    *failures: type[Exception],
) -> Output | None:
    """Render with decoys that keep no punctuation or length, or if it refuses those, that do.

    None if the chart takes neither.
    """
    for other in (shapeless, decoy):
        with suppress(*failures):
            return await render(with_decoys(values, places, other))
    return None


def shapeless(value: Any, kept: Container[str] = "") -> Any:
    """A decoy of another length, and with no punctuation but what is `kept`."""
    match value:
        case dict():
            return {name: shapeless(item, kept) for name, item in value.items()}
        case list():
            return [shapeless(item, kept) for item in value]
        case str():
            # Four more, so that base64 stays valid.
            return _PUNCTUATION.sub(lambda m: m[0] if m[0] in kept else "x", decoy(value)) + "eHh4"
        case _:
            return decoy(value)


def secret_places(body: Object, decoyed: Object | None, known: Secrets) -> tuple[str, ...]:
    """JSON Pointers to all that differs with decoys or quotes a secret. With no match, to all."""
    found = tuple(_places(body, body if decoyed is None else decoyed, known, ""))
    return ("", *(at for at in found if at.endswith(f"/{MASK}"))) if decoyed is None else found


def learn_derived(
    body: Object, decoyed: Object | None, known: Secrets, *, exact: bool = True
) -> None:
    """Add the texts that were made from a secret, as a server may quote them in a refusal.

    A text may as well be an ordinary word if it has no counterpart, or if more than the secrets
    differed between the renders (not `exact`). It is then only a suspect.
    """
    names = [pointer.lookup(body, place) for place in _NAMES]
    for _, changed, other in trees.changes(body, decoyed):
        for path, value in trees.nodes(changed):
            if type(value) not in (str, int, float) or value in names:
                continue
            if exact and other is not None and not path:
                known.add(str(value))
            elif isinstance(value, str) and len(value) >= _SHORTEST_QUOTED:
                known.add_suspect(value)


async def discreetly(
    run: Callable[[Input], Awaitable[Output]],
    real: Input,
    decoyed: Input | None,
    failure: type[Exception],
) -> Output:
    """Run a program. If it raises `failure`, keep only the words that it says of decoys too."""
    try:
        return await run(real)
    except failure as error:
        if decoyed is None:
            raise
        complaint = error
    try:
        await run(decoyed)
    except failure as error:
        complaint.args = (_common_words(str(complaint), str(error)),)
    else:
        complaint.args = (_ONLY_WITH_SECRETS,)
    raise complaint


def _common_words(failure: str, with_decoys: str) -> str:
    words = failure.split()
    parts = SequenceMatcher(None, words, with_decoys.split(), autojunk=False).get_opcodes()
    return " ".join(
        " ".join(words[start:end]) if how == "equal" else MASK
        for how, start, end, _, _ in parts
        if start < end
    )


def _places(real: Any, other: Any, known: Secrets, at: str) -> Iterator[str]:
    if isinstance(real, dict) and isinstance(other, dict):
        own = real.keys() - other.keys()
        if (own and other.keys() - real.keys()) or any(known.scrub(key) != key for key in own):
            yield from (at, f"{at}/{MASK}")  # A key is made from a secret.
        else:
            for key, value in real.items():
                yield from _places(value, other.get(key), known, at + pointer.join([key]))
    elif isinstance(real, list) and isinstance(other, list) and len(real) == len(other):
        for index, pair in enumerate(zip(real, other, strict=True)):
            yield from _places(*pair, known, f"{at}/{index}")
    elif real != other or (isinstance(real, str) and known.scrub(real) != real):
        yield at


def _other_letter(found: re.Match[str]) -> str:
    return "é" if found[0] != "é" else "è"
