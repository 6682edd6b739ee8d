"""The daemon on real etcd, beside a bare read and a bare batched write of the same keys."""

import argparse
import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import httpx

from benchmarks.measure import Result, percentile, report, timed
from benchmarks.records import (
    PATIENCE,
    ROOT,
    bare_read,
    bare_write,
    connect,
    edit_first_record,
    is_edited,
    repair_time,
    wait_until_synced,
    write_manifests,
)
from testbed.command import Daemon, Workspace, eventually
from testbed.etcd import Etcd

QUIET_PASSES = 3


def count_row_writes(database: sqlite3.Connection) -> None:
    """Count all but the lease's renewals and the trimming of history, which run on timers."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'owners'"
    tables = [name for (name,) in database.execute(query)]
    database.executescript("CREATE TABLE row_writes (n); INSERT INTO row_writes VALUES (0);")
    for table in tables:
        for event in ("INSERT", "UPDATE", "DELETE"):
            database.execute(
                f"CREATE TRIGGER count_{event}_{table} AFTER {event} ON {table} "
                "BEGIN UPDATE row_writes SET n = n + 1; END"
            )
    database.execute("DROP TRIGGER count_DELETE_history")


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

    # The timestamp moves once every record has been looked at since the start.
    started = time.time()
    eventually(
        lambda: (daemon.metric("backend_last_observed_timestamp_seconds") or 0) > started,
        "a whole read",
        timeout=PATIENCE,
        every=0.5,
    )
    before = wait_for_passes(daemon, passes(daemon)[0] + 2)
    written = row_writes()
    after = wait_for_passes(daemon, before[0] + QUIET_PASSES)
    ended = after[0] - before[0]
    limit = 3 if count <= 10_000 else 2
    return [
        Result("Quiet pass", (after[1] - before[1]) / ended, "s", ("bare read", floor), limit),
        Result("Rows written in a quiet pass", (row_writes() - written) / ended, "", limit=5),
    ]


def repairs(client: httpx.Client, numbers: Iterator[int], samples: int) -> list[float]:
    times = []
    for number in islice(numbers, samples):
        times.append(repair_time(client, number))
        time.sleep(0.3)
    return times


def repairs_after_fill(
    workspace: Workspace, etcd: Etcd, client: httpx.Client, count: int, samples: int
) -> list[Result]:
    """The first ones are spread over more than an interval, so that some meet a whole read."""
    numbers = iter(random.Random(0).sample(range(1, count), count - 1))
    after_fill = repairs(client, numbers, samples)
    workspace.run("pause", "DnsRecord/host0", "--for", "1h", expect=0)
    after_command = repairs(client, numbers, samples // 10)
    workspace.run("resume", "DnsRecord/host0", expect=0)
    edit_first_record(workspace, 60)
    after_edit = repairs(client, numbers, samples // 5)
    eventually(lambda: is_edited(etcd, 60), "the edit", timeout=PATIENCE)
    return [
        Result("Repair of a deleted record, median", percentile(after_fill, 50), limit=1),
        Result(f"Slowest of {samples} repairs, from the fill on", max(after_fill), limit=1),
        Result("Slowest repair after a command", max(after_command), limit=1),
        Result("Slowest repair after an edit", max(after_edit), limit=1),
    ]


def peak_megabytes(daemon: Daemon) -> float:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measure(workspace: Workspace, etcd: Etcd, count: int, samples: int) -> list[Result]:
    write_manifests(workspace, etcd, count)
    replies: dict[str, list[float]] = {"/healthz": [], "/metrics": []}
    state, began = workspace.directory / ".reconciler/state.db", time.perf_counter()
    with connect(etcd) as client:
        with workspace.daemon("--interval", "30s") as daemon:
            with probing(daemon, replies):
                wait_until_synced(daemon, count)
                fill = time.perf_counter() - began
                results = repairs_after_fill(workspace, etcd, client, count, samples)
            peak = peak_megabytes(daemon)
            daemon.stop()
        read = timed(lambda: bare_read(client), repeat=5)
        with closing(sqlite3.connect(state)) as database:
            count_row_writes(database)
            with workspace.daemon("--interval", f"{1 + 4 * read:.1f}s") as daemon:
                with probing(daemon, replies):
                    results += quiet_passes(daemon, database, count, read)
                peak = max(peak, peak_megabytes(daemon))
    items = etcd.items(ROOT)
    assert len(items) == count
    with Etcd() as empty, connect(empty) as client:
        write = timed(lambda: bare_write(client, items))
    large = count > 10_000
    return [
        Result("First fill", fill, "s", ("bare batched write", write), 4 if large else None),
        *results,
        Result("Peak memory of the daemon", peak, "MB", limit=500 if large else 250),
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
