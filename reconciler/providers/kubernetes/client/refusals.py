"""What the server means when it turns a write down, in words that give no secret away."""

import binascii
import re
from base64 import b64decode
from contextlib import suppress

from reconciler.model.secrets import Secrets, texts_in
from reconciler.providers import BackendError, Context, Refused
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.api import ApiError
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind

_LONGEST = 800
_IMMUTABLE = re.compile(
    r"immutable|(may not|cannot|can not) (be )?(change|update|modif)|updates to .* are forbidden"
    r"|self ?== ?oldSelf",
    re.IGNORECASE,
)
_SCHEMA = re.compile(
    r"^failed to (create typed patch|convert new) object \(.*?\)( to proper version)?: "
    r"(unable to convert unstructured object to .*?: )?"
)
_GO_VALUE = re.compile(r"&value\.valueUnstructured\{Value:(.*?)\}")
_PASSING = {
    "NamespaceTerminating": re.compile(r"namespace \S+ because it is being terminated"),
    "DefinitionTerminating": re.compile(r"custom resource definition is terminating"),
    "WebhookUnavailable": re.compile(r"failed calling webhook"),
    "AccountMissing": re.compile(r"error looking up service account"),
}


def refusal(error: ApiError, context: Context, *bodies: Object | None) -> Refused | None:
    """None if the write may have landed all the same."""
    message = discreet(error.cause, context, *bodies)
    if error.code in (401, 429):
        return Refused(error.reason, discreet(str(error), context, *bodies), transient=True)
    if not error.status:
        return None
    for reason, wording in _PASSING.items():
        if wording.search(error.cause):
            return Refused(reason, message, transient=True)
    # An unknown field, a wrong type or a value that cannot be decoded is answered with a 500,
    # before anything is stored. So is a conversion webhook that is down, which is no fault of it.
    if _SCHEMA.match(message) and "conversion webhook" not in message:
        return Refused("Invalid", _GO_VALUE.sub(r"\1", _SCHEMA.sub("", message)))
    if error.code == 404 and not error.details.get("name"):
        return Refused("KindNotServed", "the cluster does not serve its kind yet", transient=True)
    if error.code >= 500 or error.code == 408:
        return None
    return Refused(str(error.status.get("reason") or "Denied"), message)


def undecided(error: ApiError, context: Context, *bodies: Object | None) -> BackendError:
    """An error that is no refusal, fit to be shown."""
    return BackendError(error.reason, discreet(str(error), context, *bodies))


def lacks_rights(error: ApiError) -> bool:
    return error.forbidden and re.search(r"cannot \w+ resource", error.cause) is not None


def immutable_fields(error: ApiError) -> list[str]:
    """Other invalid updates are no ground for a replace, even where a create would pass."""
    causes = error.details.get("causes", ()) if error.code == 422 else ()
    fields = (each.get("field") for each in causes if _IMMUTABLE.search(each.get("message", "")))
    return [field or "a field" for field in dict.fromkeys(fields)]


def discreet(text: str, context: Context, *bodies: Object | None) -> str:
    """Validation and webhooks quote what they were sent, at any length."""
    values = Secrets()
    for each in texts_in(list(bodies)) if text else ():
        # Go may print a value without the quotes by which a suspect is otherwise known.
        if context.secrets.suspects(each) and each in text:
            values.add(each)
    for body in bodies:
        if body and ObjectKind.of(body) == keys.SECRET:
            for encoded in body.get("data", {}).values():
                values.add(encoded)
                with suppress(binascii.Error, ValueError):
                    values.add(b64decode(encoded).decode().strip())
    text = context.secrets.scrub(values.scrub(text))
    half = _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[:half]} ... {text[-half:]}"
