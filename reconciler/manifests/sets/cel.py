"""Evaluates CEL on plain values, with the same result in every process."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

MOST_ELEMENTS = 2000
"""Of what `map` and `filter` go over, since their cost grows with the square of it."""

STRING = r"""[rR]?(?:'''.*?'''|\"\"\".*?\"\"\"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_LOOP = re.compile(rf"({STRING})|\.(?=\s*(?:map|filter)\s*\()", re.DOTALL)
_STATUS = re.compile(r"^[A-Z_]+: (ERROR: <input>:\d+:\d+: )?| \(in container ''\)")


class ExpressionError(Exception):
    pass


def check(source: str) -> None:
    """Raise `ExpressionError` unless it compiles."""
    _compiled(source)


def evaluate(source: str, variables: Mapping[str, Any]) -> Any:
    program = _compiled(source)
    try:
        result = program.eval(data=variables)
    except MemoryError:
        raise ExpressionError("it needs more memory than there is") from None
    except RuntimeError as error:
        raise ExpressionError(_cause(str(error))) from None
    try:
        value = result.plain_value()
    except RuntimeError:
        raise ExpressionError("it gives no plain value; end an optional in .orValue(...)") from None
    if result.type().name() == "ERROR":
        raise ExpressionError(_cause(value))
    return value


@lru_cache(maxsize=4096)
def _compiled(source: str) -> Any:
    # The library goes over a map's keys in an order that differs from one process to the next.
    ordered = _LOOP.sub(lambda found: found[1] or ".inOrder().", source)
    try:
        return _environment().compile(ordered)
    except RuntimeError as error:
        raise ExpressionError(_cause(str(error))) from None


def _cause(status: str) -> str:
    return _STATUS.sub("", status.partition("\n")[0])


def _in_order(values: Any) -> list[Any]:
    if len(values) > MOST_ELEMENTS:
        raise ValueError(f"map and filter take at most {MOST_ELEMENTS:,} elements; use forEach")
    return sorted(values, key=str) if isinstance(values, dict) else list(values)


@cache
def _environment() -> Any:
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_encoders, ext_lists, ext_math, ext_optional, ext_strings
    except ImportError:
        raise ExpressionError("it needs CEL; install reconciler with the extra `cel`") from None

    anything = cel.Type.DYN
    overloads = [
        cel.Overload(name, cel.Type.List(anything), [of], is_member=True, impl=_in_order)
        for name, of in (
            ("keys", cel.Type.Map(anything, anything)),
            ("all", cel.Type.List(anything)),
        )
    ]
    return cel.NewEnv(
        variables={"vars": anything, "each": anything},
        functions=[cel.FunctionDecl("inOrder", overloads)],
        extensions=[
            ext_encoders.ExtEncoders(),
            ext_lists.ExtLists(),
            ext_math.ExtMath(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
    )
