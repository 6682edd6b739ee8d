"""Sets how a daemon's memory is collected and given back."""

import ctypes
import gc
import platform

_M_MMAP_THRESHOLD = -3
_LARGE_BYTES = 1 << 20


def tune_for_a_long_run() -> None:
    """Collect garbage now and then, and return each large buffer to the system once it is free.

    By default glibc keeps, for every thread, as much as the largest buffer that the thread has
    freed. One digest of a secret takes 16 MiB.
    """
    gc.set_threshold(50_000, 10, 100)
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
