"""Finds objects that are named after a secret. A name cannot be masked, as all else goes by it.

A hash in a name is let through, as kustomize and many charts end names with one of their inputs.
"""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence

from reconciler.model import pointer
from reconciler.model.secrets import MASK, Secrets
from reconciler.providers.kubernetes.charts.errors import ChartError
from reconciler.providers.kubernetes.charts.secret_flow import decoy, render_decoys
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.kubernetes.client.keys import Object, Ref

_HASH = re.compile(r"[0-9a-f]+|[2456789bcdfghkmt]{10}")
_WORD = re.compile(r"[^-./]+")
# With no render to compare with, what is shorter may as well be an ordinary word.
_SHORTEST_QUOTED = 12


def refuse_names(real: Iterable[Object], decoyed: Iterable[Object] | None, known: Secrets) -> None:
    """Raises `ChartError` if a name differs in the render with decoys."""
    refuse(_learnt(_renamed(set(map(Ref.of, real)), decoyed, known), known))


async def secret_names_in_chart(
    render: Callable[[Object], Awaitable[Collection[Object]]],
    values: Object,
    places: Sequence[str],
    renders: tuple[Iterable[Object], Iterable[Object] | None],
    known: Secrets,
    *failures: type[Exception],
) -> set[Ref]:
    """Return such objects, and add their names to `known`.

    A chart may also name one by chance, or choose by a secret switch, which does not count.
    """
    names = set(map(Ref.of, renders[0]))
    if not _renamed(names, renders[1], known):
        return set()
    texts = [
        place + pointer.join(path)
        for place in places
        for path, value in trees.nodes(pointer.lookup(values, place))
        if not isinstance(value, dict | list | bool)
    ]
    again = await render_decoys(render, values, (), *failures)
    decoyed = await render_decoys(render, values, texts, *failures)
    steady = names if again is None else names & set(map(Ref.of, again))
    return _learnt(steady & _renamed(names, decoyed, known), known)


def _renamed(real: set[Ref], decoyed: Iterable[Object] | None, known: Secrets) -> set[Ref]:
    if decoyed is None:
        return {ref for ref in real if _quotes(ref, known)}
    others = set(map(Ref.of, decoyed))
    found = set()
    for ref in real - others:
        rivals = [each for each in others - real if each.kind == ref.kind]
        if _quotes(ref, known) or (rivals and not any(_is_rehashed(ref, each) for each in rivals)):
            found.add(ref)
    return found


def _quotes(ref: Ref, known: Secrets) -> bool:
    return len(ref.key) - len(known.scrub(ref.key).replace(MASK, "")) >= _SHORTEST_QUOTED


def _is_rehashed(one: Ref, other: Ref) -> bool:
    words = _WORD.findall(one.key), _WORD.findall(other.key)
    return len(words[0]) == len(words[1]) and all(
        a == b or (_HASH.fullmatch(a) and _HASH.fullmatch(b) and decoy(a) != b)
        for a, b in zip(*words, strict=True)
    )


def _learnt(refs: set[Ref], known: Secrets) -> set[Ref]:
    for ref in refs:
        known.add(ref.name)
    return refs


def refuse(refs: Collection[Ref]) -> None:
    """Raises `ChartError` if there is any object that is named after a secret."""
    if refs:
        kinds = ", ".join(sorted({str(ref.kind) for ref in refs}))
        message = (
            f"a {kinds} is named after a secret value, and a name cannot be masked; "
            "give that value in clear, or name the object otherwise"
        )
        raise ChartError("SecretName", message)
