"""`destroy`: gives a row to all that bears our mark, then declares nothing."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from reconciler.engine.fleet import Fleet
from reconciler.engine.ledger import Ledger
from reconciler.engine.site import Site
from reconciler.manifests.revision import Revision
from reconciler.model.address import Address, Key
from reconciler.model.mark import tag_of
from reconciler.model.observation import Present, Unknown
from reconciler.model.state import Edits, Entry, Row
from reconciler.planning.ownership import is_ours
from reconciler.providers.contract import Provider
from reconciler.providers.failures import as_unknown


async def undeclare(fleet: Fleet, converge: Callable[[Fleet], Awaitable[None]]) -> None:
    """The manifests are previewed first: with the database gone, only they know what to protect."""
    shared = fleet.shared
    ledger, generation = shared.ledger, shared.ledger.generation
    dry = Fleet(replace(shared, ledger=Ledger(ledger.state.copy()), writes=False, scope_holders={}))
    edits, gaps = Edits(), {}
    try:
        await dry.use(shared.revision)
        await converge(dry)
        for site in dry.sites.values():
            if gap := await _add_marked(site):
                gaps[site.name] = gap
    finally:
        await dry.close()
    found = dry.shared.ledger.state
    edits.scopes = {
        id: scope for id, scope in found.scopes.items() if id not in ledger.state.scopes
    }
    for ref, row in found.rows.items():
        if stored := ledger.state.rows.get(ref):
            # Its holds and approvals stand.
            protect = stored.lifecycle.protect or row.lifecycle.protect
            row = replace(stored, lifecycle=replace(row.lifecycle, protect=protect))
        if row != stored and (stored or row.seen):
            edits.rows[ref] = row
    if edits.scopes:
        edits.scopes |= {id: found.scopes.get(id) for id in ledger.state.scopes}
        edits.rows |= {ref: None for ref in ledger.state.rows if ref[0] not in found.scopes}
    await ledger.commit(edits, generation)
    await fleet.use(Revision(shared.revision.backends))
    for name, gap in gaps.items():
        fleet.sites[name].unlisted = gap


def as_shown(entry: Entry) -> Entry:
    """That nothing is declared is only how `destroy` works, and no reason to give the user."""
    if entry.reason != "Undeclared":
        return entry
    return replace(entry, message=entry.message.partition("; ")[2])


async def _add_marked(site: Site) -> Unknown | None:
    """Gives what could not be listed."""
    provider, edits, gap = site.connection.provider, Edits(), None
    owner = site.shared.policy.owner
    for scope, scope_id in site.binding.ids.items():
        if scope in site.binding.faults or not isinstance(provider, Provider):
            gap = site.binding.faults.get(scope, gap)
            continue
        try:
            found = await provider.inventory(scope)
        except Exception as error:
            found = {"": as_unknown(error)}
        for key, live in found.items():
            if isinstance(live, Unknown):
                gap = live
            elif (
                isinstance(live, Present)
                and is_ours(live, None, owner)
                and not site.row_at(scope, key)
            ):
                edits.rows[scope_id, key] = _row(site, provider, scope, key, live)
    site.shared.ledger.stage(edits)
    return gap or site.binding.outage


def _row(site: Site, provider: Provider, scope: str, key: Key, live: Present) -> Row:
    assert live.mark is not None
    address = _address(site, provider, scope, key, live)
    manifest = site.shared.revision.manifest_of(address)
    lifecycle = manifest.lifecycle if manifest else site.backend.lifecycle
    if lifecycle.protect is None:
        lifecycle = replace(lifecycle, protect=live.holds_data)
    scope_id = site.binding.ids[scope]
    return Row(
        scope=scope_id,
        key=key,
        address=address,
        lifecycle=lifecycle,
        current=False,
        generated=bool(live.mark.tag),
        adopted=live.mark.adopted,
        seen=True,
        ids=live.ids,
        memo=live.memo,
        family=live.family,
        uses=tuple((scope_id, need) for need in live.needs),
    )


def _address(site: Site, provider: Provider, scope: str, key: Key, live: Present) -> Address:
    assert live.mark is not None
    tagged = (
        (a for a in site.desired.manifests if tag_of(a) == live.mark.tag) if live.mark.tag else ()
    )
    return next(
        iter((*site.addresses_at(scope, key), *tagged)), f"{next(iter(provider.kinds))}/{key}"
    )
