"""What a daemon no longer needs goes back, whichever thread used it and however old it is."""

import subprocess
import sys

PROGRAM = """
import gc, hashlib, pathlib, weakref
import anyio
from reconciler.engine.daemon import memory

class Cycle:
    def __init__(self):
        self.itself = self

def resident():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * 4096 >> 20

def hash_twice():
    for _ in range(2):
        hashlib.scrypt(b"secret", salt=b"salt", n=2**14, r=8, p=1)

def leave_holes():
    return [bytearray(b"x" * 100_000) for _ in range(400)][::40]

async def until_collected():
    old = weakref.ref(cycle := Cycle())
    gc.collect()
    del cycle
    work = [[] for _ in range(20_000)]
    with anyio.fail_after(60):
        while old():
            await anyio.sleep(0.01)

async def main():
    memory._LEAST_REST_SECONDS, memory._REST_PER_COLLECTION = 0.01, 0
    async with anyio.create_task_group() as group:
        group.start_soon(memory.keep_level)
        await until_collected()
        before = resident()
        async with anyio.create_task_group() as threads:
            for _ in range(4):
                threads.start_soon(anyio.to_thread.run_sync, hash_twice)
        kept = await anyio.to_thread.run_sync(leave_holes)
        await until_collected()
        print(resident() - before)
        group.cancel_scope.cancel()

anyio.run(main)
"""


def test_old_cycles_the_buffers_of_threads_and_holes_in_the_heap_are_freed():
    """In a process of its own, since the settings are the whole process's."""
    grown = subprocess.run([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE, check=True)
    assert int(grown.stdout) < 12, "MiB"
