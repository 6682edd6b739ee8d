"""vSphere's change feed, used only as a hint of where to look."""

from collections.abc import Callable, Collection

from pyVmomi import vim, vmodl

from reconciler.providers import Key
from reconciler.providers.vm.vsphere.collector import query_below
from reconciler.providers.vm.vsphere.machine import STATE
from reconciler.providers.vm.vsphere.session import Session
from reconciler.providers.vm.vsphere.survey import Survey

_LONG_POLL = 60


async def watch(
    session: Session, survey: Survey, wake: Callable[[Collection[Key] | None], None]
) -> None:
    site = await survey.site()
    async with query_below(session, site.ref, {vim.VirtualMachine: STATE}) as query:
        shared = (await session.content()).propertyCollector
        collector = await session.call(shared, "CreatePropertyCollector")
        try:
            await session.call(collector, "CreateFilter", spec=query, partialUpdates=False)
            options = vmodl.query.PropertyCollector.WaitOptions(maxWaitSeconds=0)
            version, standing = "", False
            while True:
                updates = await session.call(
                    collector, "WaitForUpdatesEx", wait=_LONG_POLL, version=version, options=options
                )
                version = updates.version if updates else version
                if standing and updates:
                    refs = {each.obj._moId for part in updates.filterSet for each in part.objectSet}
                    if keys := [key for key, ref in survey.refs.items() if ref in refs]:
                        wake(keys)
                elif not standing and not (updates and updates.truncated):
                    # So far it has only told how things stand.
                    standing, options.maxWaitSeconds = True, _LONG_POLL
                    wake(())
        finally:
            await session.discard(collector, "CancelWaitForUpdates")
            await session.discard(collector, "DestroyPropertyCollector")
