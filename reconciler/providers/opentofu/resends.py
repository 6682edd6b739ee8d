"""Keeps the aws plugin from sending a create twice, which would make two objects."""

import json
import re

from reconciler.providers.opentofu.formats import Plan
from reconciler.providers.support.terraform import AWS_NO_RESENDS

# A plan keeps its retries, since one throttled read would fail all of it.
_WHILE_APPLYING = f"${{terraform.applying ? {AWS_NO_RESENDS} : null}}"
_KNOWS_APPLYING = (1, 11)


def resend_override(plan: Plan) -> str:
    """Return an override file for the root's aws providers that set no `max_retries`, if any."""
    version = tuple(map(int, re.findall(r"\d+", plan.terraform_version)))
    blocks: dict[str, list[dict[str, str]]] = {}
    for each in plan.configuration.get("provider_config", {}).values():
        is_aws = each.get("full_name", "").endswith("/hashicorp/aws")
        unset = "max_retries" not in each.get("expressions", {})
        if is_aws and unset and not each.get("module_address"):
            alias = {"alias": each["alias"]} if each.get("alias") else {}
            blocks.setdefault(each["name"], []).append(alias | {"max_retries": _WHILE_APPLYING})
    return json.dumps({"provider": blocks}) if blocks and version >= _KNOWS_APPLYING else ""
