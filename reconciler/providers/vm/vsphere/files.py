"""Tells a VM that was deleted from one that was only removed from the inventory.

vSphere says the same of both, but the second has left its files, with all of its data.
"""

from typing import Any

import anyio
from pyVmomi import vim

from reconciler.providers import BackendError, Unknown
from reconciler.providers.vm.hypervisor import Rejected
from reconciler.providers.vm.vsphere.collector import read_one
from reconciler.providers.vm.vsphere.layout import Layout
from reconciler.providers.vm.vsphere.session import Fault, Session


async def left_behind(session: Session, layout: Layout, vmx: str, timeout: float) -> Unknown | None:
    """Return None only if the datastore itself says that the file is gone."""
    try:
        with anyio.fail_after(timeout):
            if not await _exists(session, layout, vmx):
                return None
    except TimeoutError:
        message = f"the search for {vmx} did not end in {timeout:g}s"
        raise BackendError("Timeout", message, sent=False) from None
    except (Fault, Rejected) as error:
        message = f"it is not in the inventory, and {vmx} may still exist: {error}"
        return Unknown("MaybeUnregistered", message, seems_absent=True)
    message = (
        f"it is not in the inventory, but {vmx} still exists; register that again, or delete "
        "its directory. If you approve, the VM counts as deleted and its files stay"
    )
    return Unknown("Unregistered", message, seems_absent=True)


async def _exists(session: Session, layout: Layout, vmx: str) -> bool:
    store, _, path = vmx.removeprefix("[").partition("]")
    directory, _, name = path.strip().rpartition("/")
    task = await session.call(
        await _property(session, layout.datastore(store), "browser"),
        "SearchDatastore_Task",
        datastorePath=f"[{store}] {directory}",
        searchSpec=vim.host.DatastoreBrowser.SearchSpec(matchPattern=["*.vmx", "*.vmtx"]),
    )
    while (info := await _property(session, task, "info")).state not in ("success", "error"):
        await anyio.sleep(0.2)
    if info.state == "success":
        return any(file.path == name for file in info.result.file)
    if isinstance(info.error, vim.fault.FileNotFound):
        return False
    raise Fault(info.error)


async def _property(session: Session, ref: Any, path: str) -> Any:
    record = await read_one(session, ref, [path]) if ref else None
    if record is None or record[path] is None:
        raise BackendError("Unreadable", "vSphere did not search the datastore", sent=False)
    return record[path]
