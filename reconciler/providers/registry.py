"""Providers load by entry point, on first use, so a DNS user never imports Kubernetes code."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from reconciler.providers.contract import Provider


@cache
def installed() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="reconciler.providers")}


def load_provider(name: str) -> type[Provider]:
    provider: type[Provider] = installed()[name].load()
    return provider
