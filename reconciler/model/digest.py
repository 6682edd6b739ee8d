"""Short, stable hashes, for telling whether something is still what it was."""

from hashlib import blake2b


def digest(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(errors="surrogatepass"), digest_size=10).hexdigest()
