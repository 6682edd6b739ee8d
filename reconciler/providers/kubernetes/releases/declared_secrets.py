"""Tells the Secrets that a chart and its values make again from those generated or looked up."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from reconciler.model.value import replace
from reconciler.providers import Key
from reconciler.providers.kubernetes.charts.errors import ChartError
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.objects.overwrites import Words, values_of, words_in
from reconciler.providers.kubernetes.objects.records import Revision
from reconciler.providers.kubernetes.releases.differences import texts_in
from reconciler.providers.kubernetes.releases.hooks import deleted_in, is_hook
from reconciler.providers.kubernetes.releases.installed import Installed
from reconciler.providers.kubernetes.releases.members import Objects
from reconciler.providers.kubernetes.releases.renderer import ReleaseRenderer
from reconciler.providers.kubernetes.releases.spec import ReleaseSpec, Wanted
from reconciler.providers.kubernetes.releases.stored_charts import StoredCharts

_CERTIFICATE = b"-----BEGIN CERTIFICATE-----"
_PEM = re.compile(rb"-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----", re.DOTALL)
_BCRYPT = re.compile(rb"\$2[abxy]?\$\d\d\$[./A-Za-z0-9]{53}")


class DeclaredSecrets:
    def __init__(self, stored: StoredCharts, renderer: ReleaseRenderer) -> None:
        self._stored = stored
        self._renderer = renderer
        self._rendered: dict[Key, tuple[object, dict[object, Objects]]] = {}

    def retain(self, releases: Collection[Key]) -> None:
        self._rendered = {key: known for key, known in self._rendered.items() if key in releases}

    async def among(self, lives: Objects, release: Installed, wanted: Wanted | None) -> set[Key]:
        """Those whose data the installed chart gives again, rendered with no `lookup`."""
        secrets = {k: live for k, live in lives.items() if ObjectKind.of(live) == keys.SECRET}
        declared = set[Key]()
        for revision in (release.history.base, release.history.last):
            if secrets.keys() - declared:
                fresh = await self._render(release, revision, wanted)
                data = {key: body.get("data") for key, body in fresh.items() if key in secrets}
                declared |= {key for key in data if data[key] == secrets[key].get("data")}
        return declared

    async def generated(
        self,
        live: Object,
        results: Iterable[Object],
        release: Installed | None,
        wanted: Wanted | None,
    ) -> Words:
        """What a live Secret holds that neither `results` nor the installed chart and values have.

        A certificate or a password's hash does not count if that chart renews it at each upgrade.
        """
        kept = words_in(value for body in results for value in values_of(body).values())
        values = {k: value for k, value in values_of(live).items() if words_in([value]) - kept}
        if not (values and release):
            return words_in(values.values()) - kept
        key, revisions = Ref.of(live).key, (release.history.base, release.history.last)
        written: list[Mapping[str, bytes]] = []
        for revision in revisions:
            listed = await self._renderer.with_hooks(release.ref, revision.contents)
            written.append(values_of(listed.get(key)))
            kept |= words_in(text.encode() for _, text in texts_in(revision.contents.values))
        for name, value in values.items():
            # An edit by hand is drift, and is judged by the value that a repair would restore.
            if (ours := [each[name] for each in written if name in each]) and value not in ours:
                values[name] = ours[0]
        for revision in revisions:
            if words_in(values.values()) - kept:
                fresh = await self._render(release, revision, wanted)
                kept |= words_in(values_of(fresh.get(key)).values())
        lasting = {name: _lasting(value, live) for name, value in values.items()}
        words = words_in(values.values()) - kept
        if words - words_in(lasting.values()) and (
            not is_hook(live) or deleted_in(live, "upgrade")
        ):
            again = await self._render(release, release.history.base, wanted, live)
            renewed = values_of(again.get(key))
            for name, value in values_of(live).items():
                # A hook's object is made anew, and so is whatever a Job has put into it.
                anew = key in again and (is_hook(live) or name in renewed)
                if name in values and anew and renewed.get(name) != value:
                    values[name] = lasting[name]
        return words & words_in(values.values())

    async def is_rotated(
        self, live: Object, restored: Object, release: Installed, wanted: Wanted
    ) -> bool:
        """Whether somebody has replaced a generated value, so that the Secret is its only copy."""
        now = values_of(live)
        replaced = [
            words_in([value]) - words_in([now[name]])
            for name, value in values_of(restored).items()
            if now.get(name)
        ]
        if not any(replaced):
            return False
        generated = await self.generated(live, [], release, wanted)
        return any(words & generated for words in replaced)

    async def _render(
        self,
        release: Installed,
        revision: Revision,
        wanted: Wanted | None,
        live: Object | None = None,
    ) -> Objects:
        """With no `lookup`, unless it is asked what an upgrade would make of a `live` Secret."""
        state = (release.history.version, wanted.source if wanted else "")
        if release.ref.key not in self._rendered or self._rendered[release.ref.key][0] != state:
            self._rendered[release.ref.key] = state, {}
        known = self._rendered[release.ref.key][1]
        question = (revision.number, live and live["metadata"]["resourceVersion"])
        if question in known:
            return known[question]
        spec = ReleaseSpec.model_construct(chart=Path())
        installed = replace(
            wanted or Wanted(release.ref, spec, {}, "", ""),
            values=revision.contents.values,
            secret=(),
        )
        render = self._renderer.upgraded if live else self._renderer.templated
        try:
            async with self._stored.chart(
                release.ref, revision, wanted.spec if wanted else None
            ) as chart:
                known[question] = await render(installed, chart)
        except ChartError:
            # It renders only with `lookup`, or lacks a subchart. So none is declared.
            known[question] = {}
        return known[question]


def _lasting(value: bytes, secret: Object) -> bytes:
    """Without what new ones can take the place of: hashes, and certificates with their keys."""
    certified = any(_CERTIFICATE in each for each in values_of(secret).values())
    return _BCRYPT.sub(b"", _PEM.sub(b"", value) if certified else value)
