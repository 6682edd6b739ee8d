"""A manifest that adopts a release, for `discover`."""

import re
from collections.abc import Callable

from reconciler.model import pointer
from reconciler.providers import Discovered
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.kubernetes.objects.export import reads_as_reference
from reconciler.providers.kubernetes.objects.records import KIND, bodies_in
from reconciler.providers.kubernetes.releases.differences import public_text, texts_in
from reconciler.providers.kubernetes.releases.installed import Installed


def described(release: Installed, warn: Callable[[str], None]) -> Discovered | None:
    """A text is printed only if an object shows it, since any other may be a password."""
    ref, contents = release.ref, release.history.last.contents
    values, objects = contents.values, release.objects.values()
    if reads_as_reference(values):
        warn(f"{ref.key} is left out: a manifest would read one of its values as a reference")
        return None
    hooks = (body for hook in contents.hooks for body in bodies_in(hook.manifest))
    public, variables = public_text((*objects, *hooks)), []
    for place, text in texts_in(contents.values):
        if text not in public:
            variables.append(re.sub(r"[^A-Z0-9]+", "_", f"helm {ref.name}{place}".upper()))
            values = trees.replaced(values, pointer.split(place), {"fromEnv": variables[-1]})
    if variables:
        warn(f"{ref.key} has values that may be secret; set {', '.join(variables)}")
    warn("Helm records no repository; add `repo` to each HelmRelease, and review its values")
    spec = {"chart": contents.chart, "version": contents.version, "release": ref.name}
    return Discovered(KIND, ref.name, spec | {"namespace": ref.namespace, "values": values})
