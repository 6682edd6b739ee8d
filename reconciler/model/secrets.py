"""The last line of defence for secrets that a backend or a library quotes in a message."""

MASK = "(secret)"

# Masking anything shorter would garble every message, and so give the value away.
_SHORTEST = 4


class Secrets:
    def __init__(self) -> None:
        self._values: dict[str, None] = {}

    def add(self, value: str) -> None:
        if len(value) >= _SHORTEST and value not in self._values:
            forms = {*self._values, value, repr(value)[1:-1]}
            self._values = dict.fromkeys(sorted(forms, key=len, reverse=True))

    def scrub(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text
