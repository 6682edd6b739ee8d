"""Who may see the page and the API."""

from base64 import b64decode
from dataclasses import field
from hashlib import sha256
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response

from reconciler.model.frozen import frozen


@frozen
class Access:
    token: str = field(repr=False)
    loopback: bool
    """Whether that is all that the daemon listens on."""

    @property
    def closed(self) -> bool:
        return not (self.token or self.loopback)

    def refusal(self, headers: Headers) -> Response | None:
        if self.closed:
            text = "beyond loopback this needs a token; start the daemon with --http-token\n"
            return PlainTextResponse(text, 401, {"WWW-Authenticate": "Bearer"})
        if self.token:
            if self._is_token(_offered(headers.get("authorization", ""))):
                return None
            text = "send the daemon's --http-token as a bearer token, or as any user's password\n"
            challenge = 'Basic realm="reconciler", charset="UTF-8"'
            return PlainTextResponse(text, 401, {"WWW-Authenticate": challenge})
        # Else any web site could read this, by pointing a name of its own at 127.0.0.1.
        if not _names_loopback(headers.get("host", "localhost")):
            text = "this answers to localhost only; for other host names, set --http-token\n"
            return PlainTextResponse(text, 403)
        return None

    def _is_token(self, offered: bytes) -> bool:
        """By digest, so that the time taken does not tell its length either."""
        token = self.token.encode(errors="surrogateescape")
        return compare_digest(sha256(offered).digest(), sha256(token).digest())


def _offered(authorization: str) -> bytes:
    scheme, _, credentials = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""


def _names_loopback(host: str) -> bool:
    try:
        name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
