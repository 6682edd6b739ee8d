"""Child processes that do not outlive their parent, however it ends."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

_PR_SET_PDEATHSIG = 1
_die_with_parent = (
    partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if sys.platform == "linux"
    else None
)
# Linux sends that signal when the *thread* that forked ends, so one lasting thread forks them all.
_parent = ThreadPoolExecutor(1, "parent")


def spawn(command: Sequence[object], **options: Any) -> subprocess.Popen[Any]:
    """`Popen`, in a process group of its own, so that Ctrl-C leaves the stopping to us."""
    return _parent.submit(
        subprocess.Popen,
        [str(word) for word in command],
        preexec_fn=_die_with_parent,
        start_new_session=True,
        **options,
    ).result()
