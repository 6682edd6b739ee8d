"""Keeps a daemon's memory level, which neither Python nor glibc does by itself."""

import ctypes
import gc
import platform
import time

import anyio

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LARGE_BYTES = 1 << 20
_LEAST_REST_SECONDS = 10.0
_REST_PER_COLLECTION = 1000
_FEW_OBJECTS = 5000
_MOST_YOUNG_OBJECTS = 500_000


async def keep_level() -> None:
    """Give free memory back, and collect cycles by the clock.

    Python's own collections would come in the middle of a load or a large pass, where they find
    nothing, and the full ones hardly ever at a steady pace, where closed connections pile up.
    Full ones take a thousandth of the time at most.
    """
    if glibc := ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None:
        # Otherwise each thread gets a heap of its own, which keeps the most that it ever held.
        glibc.mallopt(_M_ARENA_MAX, 1)
        glibc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
    gc.set_threshold(_MOST_YOUNG_OBJECTS, 0, 1000)
    full_at = 0.0
    while True:
        await anyio.sleep(_LEAST_REST_SECONDS)
        young, *collections = gc.get_count()
        if time.monotonic() >= full_at and (young > _FEW_OBJECTS or any(collections)):
            began = time.thread_time()
            gc.collect()
            if glibc:  # By itself, it returns only what is free at the end of a heap.
                glibc.malloc_trim(0)
            full_at = time.monotonic() + _REST_PER_COLLECTION * (time.thread_time() - began)
        elif young > _FEW_OBJECTS:
            gc.collect(1)
