"""What 5,000 records cost of Cloudflare's rate limit, counted at the stand-in, beside octoDNS."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from octodns.record import Record
from octodns.zone import Zone
from octodns_cloudflare import CloudflareProvider

from benchmarks.measure import Result, report
from testbed.cloudflare import CloudflareStandIn, Quirks
from testbed.cloudflare.api import RateLimit
from testbed.cloudflare.manifests import backend, record
from testbed.command import Workspace

RECORDS = 5000
ADDRESSES = {f"host{number}": f"198.18.{number // 250}.{number % 250}" for number in range(RECORDS)}


def requests_to_converge(
    start: Callable[[CloudflareStandIn], Callable[[], object]], quirks: Quirks
) -> tuple[int, int]:
    """To create every record under the free plan's batch limit, and then to change nothing."""
    with CloudflareStandIn(quirks) as stand_in:
        # The real limit would stretch octoDNS's run over half an hour.
        stand_in.rate_limit = RateLimit(quota=10 * RECORDS)
        zone = stand_in.add_zone("example.com")
        zone.quota = RECORDS
        converge = start(stand_in)
        converge()
        created, written = len(stand_in.requests), len(stand_in.writes)
        converge()
        found = {each["name"].partition(".")[0]: each["content"] for each in zone.records()}
        if found != ADDRESSES or len(stand_in.writes) != written:
            sys.exit("the zone did not converge in one run")
        return created, len(stand_in.requests) - created


def ours(quirks: Quirks) -> tuple[int, int]:
    def start(stand_in: CloudflareStandIn) -> Callable[[], object]:
        workspace.write(backend(stand_in), *(record(n, "A", ip) for n, ip in ADDRESSES.items()))
        return lambda: workspace.apply(expect=0)

    with TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory))
        return requests_to_converge(start, quirks)


def octodns_sync(stand_in: CloudflareStandIn) -> None:
    provider = CloudflareProvider(
        "stand-in",
        token=stand_in.token,
        api_url=stand_in.url,
        pagerules=False,
        records_per_page=RECORDS,
    )
    zone = Zone("example.com.", [])
    for name, address in ADDRESSES.items():
        zone.add_record(Record.new(zone, name, {"type": "A", "ttl": 300, "value": address}))
    if plan := provider.plan(zone):
        provider.apply(plan)


def main() -> int:
    logging.disable(logging.WARNING)
    create, quiet = ours(Quirks())
    capped_create, capped_quiet = ours(Quirks(page_cap=1000))
    peer_create, peer_quiet = requests_to_converge(lambda s: lambda: octodns_sync(s), Quirks())
    results = [
        Result("create all", create, "requests", limit=40),
        Result("quiet pass", quiet, "requests", limit=5),
        Result("create all, pages capped at 1,000", capped_create, "requests", limit=40),
        Result("quiet pass, pages capped at 1,000", capped_quiet, "requests"),
        Result("create all", create, "requests", ("octoDNS", peer_create)),
        Result("quiet pass", quiet, "requests", ("octoDNS, 5,000 a page", peer_quiet)),
    ]
    return report(f"Cloudflare stand-in, {RECORDS:,} records", results)


if __name__ == "__main__":
    sys.exit(main())
