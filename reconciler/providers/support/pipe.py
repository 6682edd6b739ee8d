"""A pipe to a program's standard input.

When a program ends with input unread, asyncio's own pipe logs a traceback that nobody can catch.
Python 3.11.4 mends that, but Debian 12 has 3.11.2.
"""

import os

import anyio


class Pipe:
    """Give `theirs` to the program as its stdin, then `send`. Always end it with `close`."""

    def __init__(self) -> None:
        theirs, ours = os.pipe()
        os.set_blocking(ours, False)
        self.theirs, self._ours = os.fdopen(theirs, "rb", 0), os.fdopen(ours, "wb", 0)

    async def send(self, data: bytes) -> None:
        """Raises `BrokenPipeError` if the program no longer reads."""
        self.theirs.close()  # While we hold it too, the pipe cannot break.
        left = memoryview(data)
        while left:
            await anyio.wait_writable(self._ours)
            left = left[self._ours.write(left) or 0 :]

    def close(self) -> None:
        self.theirs.close()
        self._ours.close()
