"""The pytest suite that every provider passes, and its fault proxy. These names are public."""

# ruff: noqa: E402

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{name}" for name in ("features", "suite", "wire")))

from reconciler.conformance.faults import (
    HTTP_FAULTS,
    WIRE_FAULTS,
    Cut,
    Fault,
    Hang,
    Hold,
    LoseReply,
    Refuse,
    Reply,
    Request,
    Reset,
)
from reconciler.conformance.features import (
    AtomicChanges,
    ConditionalWrites,
    Discovery,
    GeneratedIds,
    Refusals,
    Watching,
)
from reconciler.conformance.harness import Harness
from reconciler.conformance.proxy import HttpProxy, Proxy
from reconciler.conformance.suite import ProviderSuite
from reconciler.conformance.wire import HttpFaults, WireFaults

__all__ = [
    "HTTP_FAULTS",
    "WIRE_FAULTS",
    "AtomicChanges",
    "ConditionalWrites",
    "Cut",
    "Discovery",
    "Fault",
    "GeneratedIds",
    "Hang",
    "Harness",
    "Hold",
    "HttpFaults",
    "HttpProxy",
    "LoseReply",
    "ProviderSuite",
    "Proxy",
    "Refusals",
    "Refuse",
    "Reply",
    "Request",
    "Reset",
    "Watching",
    "WireFaults",
]
