"""The daemon on real etcd, beside a bare read and a bare batched write of the same keys."""

import argparse
import json
import random
import sqlite3
import sys
import tempfile
import threading
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from benchmarks.measure import Result, percentile, report, timed
from testbed.command import Daemon, Workspace, eventually
from testbed.etcd import Etcd

ZONE = "bench.test"
ROOT = "/skydns/test/bench"
PATIENCE = 1800
QUIET_PASSES = 3
BACKEND = """\
apiVersion: reconciler/v1
kind: Backend
name: internal
spec: {{provider: coredns, endpoints: ["{url}"], zones: [{zone}]}}
"""
RECORD = """\
apiVersion: reconciler/v1
kind: DnsRecord
name: host{n}
spec:
  name: host{n}.{zone}
  type: A
  values: [10.{a}.{b}.{c}]
"""


def write_manifests(workspace: Workspace, etcd: Etcd, count: int) -> None:
    workspace.write(BACKEND.format(url=etcd.url, zone=ZONE))
    for first in range(0, count, 1000):
        records = (
            RECORD.format(n=n, zone=ZONE, a=n >> 16, b=n >> 8 & 255, c=n & 255)
            for n in range(first, min(first + 1000, count))
        )
        workspace.write(*records, file=f"records-{first}.yaml")


def base64(text: str) -> str:
    return b64encode(text.encode()).decode()


def below(key: str) -> dict[str, str]:
    return {"key": base64(f"{key}/"), "range_end": base64(f"{key}0")}


def connect(etcd: Etcd) -> httpx.Client:
    return httpx.Client(base_url=f"{etcd.url}/v3/kv", timeout=PATIENCE, trust_env=False)


def bare_read(client: httpx.Client) -> list[object]:
    query, values = {**below(ROOT), "limit": 10_000}, []
    while True:
        page = client.post("range", json=query).raise_for_status().json()
        values += [json.loads(b64decode(pair["value"])) for pair in page["kvs"]]
        if not page.get("more"):
            return values
        query["key"] = base64(b64decode(page["kvs"][-1]["key"]).decode() + "\0")


def bare_write(client: httpx.Client, items: Mapping[str, str]) -> None:
    puts = [{"request_put": {"key": base64(k), "value": base64(v)}} for k, v in items.items()]
    for at in range(0, len(puts), 100):
        client.post("txn", json={"success": puts[at : at + 100]}).raise_for_status()


def first_apply(workspace: Workspace, etcd: Etcd, count: int) -> Result:
    arguments = "apply", "-f", "manifests", "--timeout", f"{PATIENCE}s"
    seconds = timed(lambda: workspace.run(*arguments, expect=0, timeout=PATIENCE))
    items = etcd.items(ROOT)
    assert len(items) == count
    with Etcd() as empty, connect(empty) as client:
        floor = timed(lambda: bare_write(client, items))
    return Result("First apply, whole process", seconds, beside=("bare batched write", floor))


def count_row_writes(database: sqlite3.Connection) -> None:
    """Of every table but `owners`, where the lease is renewed whether or not a pass runs."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'owners'"
    tables = [name for (name,) in database.execute(query)]
    database.executescript("CREATE TABLE row_writes (n); INSERT INTO row_writes VALUES (0);")
    for table in tables:
        for event in ("INSERT", "UPDATE", "DELETE"):
            database.execute(
                f"CREATE TRIGGER count_{event}_{table} AFTER {event} ON {table} "
                "BEGIN UPDATE row_writes SET n = n + 1; END"
            )


def passes(daemon: Daemon) -> tuple[float, float]:
    """How many have ended and how long they took, from two scrapes that agree."""
    while True:
        count = daemon.metric("pass_duration_seconds_count") or 0
        seconds = daemon.metric("pass_duration_seconds_sum") or 0
        if count == (daemon.metric("pass_duration_seconds_count") or 0):
            return count, seconds


def wait_for_passes(daemon: Daemon, total: float) -> tuple[float, float]:
    eventually(lambda: passes(daemon)[0] >= total, "a pass", timeout=PATIENCE, every=0.5)
    return passes(daemon)


def wait_until_synced(daemon: Daemon, count: int) -> None:
    def synced() -> bool:
        return daemon.metric("resources", status="Synced") == count

    eventually(synced, "every record to be Synced", timeout=PATIENCE, every=0.5)


@contextmanager
def probing(daemon: Daemon, replies: dict[str, list[float]]) -> Iterator[None]:
    stop = threading.Event()

    def probe() -> None:
        with httpx.Client(base_url=daemon.url, timeout=PATIENCE, trust_env=False) as client:
            while not stop.wait(0.2):
                for path, times in replies.items():
                    times.append(timed(lambda path=path: client.get(path).raise_for_status()))

    thread = threading.Thread(target=probe)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def quiet_passes(
    daemon: Daemon, database: sqlite3.Connection, count: int, floor: float
) -> list[Result]:
    def row_writes() -> int:
        return database.execute("SELECT n FROM row_writes").fetchone()[0]

    wait_until_synced(daemon, count)
    before = wait_for_passes(daemon, passes(daemon)[0] + 2)
    written = row_writes()
    after = wait_for_passes(daemon, before[0] + QUIET_PASSES)
    ended = after[0] - before[0]
    limit = 3 if count <= 10_000 else 2
    return [
        Result("Quiet pass", (after[1] - before[1]) / ended, "s", ("bare read", floor), limit),
        Result("Rows written in a quiet pass", (row_writes() - written) / ended, "", limit=5),
    ]


def repair_time(client: httpx.Client, number: int) -> float:
    keys = below(f"{ROOT}/host{number}")
    assert client.post("deleterange", json=keys).json()["deleted"] == "1"

    def wait() -> None:
        eventually(
            lambda: client.post("range", json=keys).json().get("kvs"), timeout=PATIENCE, every=0.005
        )

    return timed(wait)


def repairs(daemon: Daemon, client: httpx.Client, count: int, samples: int) -> list[Result]:
    """Spread over more than an interval, so that some fall into a pass over the whole zone."""
    wait_until_synced(daemon, count)
    wait_for_passes(daemon, 1)
    times = []
    for number in random.Random(0).sample(range(count), min(samples, count)):
        times.append(repair_time(client, number))
        time.sleep(0.3)
    return [
        Result("Repair of a deleted record, median", percentile(times, 50), limit=1),
        Result(f"Repair, 99th percentile of {len(times)}", percentile(times, 99), limit=1),
    ]


def peak_megabytes(daemon: Daemon) -> float:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measure(workspace: Workspace, etcd: Etcd, count: int, samples: int) -> list[Result]:
    write_manifests(workspace, etcd, count)
    results = [first_apply(workspace, etcd, count)]
    replies: dict[str, list[float]] = {"/healthz": [], "/metrics": []}
    state = workspace.directory / ".reconciler/state.db"
    with connect(etcd) as client, closing(sqlite3.connect(state)) as database:
        floor = timed(lambda: bare_read(client), repeat=5)
        count_row_writes(database)
        with workspace.daemon("--interval", f"{1 + 4 * floor:.1f}s") as daemon:
            with probing(daemon, replies):
                results += quiet_passes(daemon, database, count, floor)
            peak = peak_megabytes(daemon)
            daemon.stop()
        with workspace.daemon("--interval", "30s") as daemon:
            with probing(daemon, replies):
                results += repairs(daemon, client, count, samples)
            peak = max(peak, peak_megabytes(daemon))
    return [
        *results,
        Result("Peak memory of the daemon", peak, "MB", limit=250 if count <= 10_000 else 1000),
        *(Result(f"Slowest {path}", max(times), limit=1) for path, times in replies.items()),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[10_000], metavar="N")
    parser.add_argument("--repairs", type=int, default=200, help="records to delete by hand")
    options = parser.parse_args()
    code, quiet = 0, {}
    for count in options.records:
        with Etcd() as etcd, tempfile.TemporaryDirectory() as directory:
            results = measure(Workspace(Path(directory)), etcd, count, options.repairs)
        quiet[count] = next(each.value for each in results if each.work == "Quiet pass")
        if (fewest := min(quiet)) < count:
            beside = f"{fewest:,} records", quiet[fewest]
            growth = 1.2 * count / fewest
            results.append(Result("Quiet pass, growth", quiet[count], "s", beside, growth))
        code |= report(f"{count:,} records in etcd, state in SQLite", results)
    return code


if __name__ == "__main__":
    sys.exit(main())
