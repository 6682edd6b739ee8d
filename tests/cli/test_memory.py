import subprocess
import sys

DIGESTS_IN_THREADS = """
import hashlib, threading
from pathlib import Path
from reconciler.cli.memory import tune_for_a_long_run

def resident_mib():
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) >> 10

def digest_twice():
    for _ in range(2):
        hashlib.scrypt(b"secret", salt=b"salt", n=2**14, r=8, p=1)
    done.release()
    threading.Event().wait()

tune_for_a_long_run()
before, done = resident_mib(), threading.Semaphore(0)
for _ in range(4):
    threading.Thread(target=digest_twice, daemon=True).start()
    done.acquire()
print(resident_mib() - before)
"""


def test_threads_do_not_keep_the_memory_of_a_digest():
    grown = subprocess.check_output([sys.executable, "-c", DIGESTS_IN_THREADS], text=True)
    assert int(grown) < 8
