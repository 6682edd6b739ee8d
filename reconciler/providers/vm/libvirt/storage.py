"""Pools and volumes. These functions block."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import libvirt

from reconciler.model.value import Value
from reconciler.providers.vm.hypervisor import Rejected, the_one
from reconciler.providers.vm.libvirt.connection import unless
from reconciler.providers.vm.libvirt.notes import Volume
from reconciler.providers.vm.machine import fits

_OF_FILES = ("dir", "fs", "netfs")
_NO_VOLUME = libvirt.VIR_ERR_NO_STORAGE_VOL


class Image(Value):
    path: str
    pool: str
    size: int
    format: str
    backing: str


class Storage:
    """The active pools, as they are on disk: libvirt's own list lags behind until refreshed."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._pools = {
            pool.name(): pool
            for pool in connection.listAllStoragePools(
                libvirt.VIR_CONNECT_LIST_STORAGE_POOLS_ACTIVE
            )
        }
        self._directories: dict[str, str] = {}
        for name, pool in self._pools.items():
            description = fromstring(pool.XMLDesc())
            if description.get("type") in _OF_FILES:
                self._directories[name] = description.findtext("target/path", "").rstrip("/")
                with suppress(libvirt.libvirtError):  # refused while a volume is being copied
                    pool.refresh()

    def template(self, written: str) -> Image:
        images = self._images(PurePosixPath(written).name)
        matches = {image.path: image for image in images if fits(image.path, written)}
        return the_one("template", written, matches, "in any active storage pool")

    def survivor(self, name: str) -> Image | None:
        return next(iter(self._images(name)), None)

    def overlay_on(self, path: str) -> str | None:
        """A volume that is backed by this one, as an external snapshot is."""
        for name in self._directories:
            for volume in self._pools[name].listAllVolumes():
                xml = unless(_NO_VOLUME, volume.XMLDesc) or "<volume/>"
                if fromstring(xml).findtext("backingStore/path") == path:
                    return str(volume.path())
        return None

    def directory(self, wanted: str | None, preferred: str) -> str:
        """Of the pool that is asked for, or else of the most obvious one."""
        names = list(self._directories)
        if not wanted:
            obvious = [name for name in (preferred, "default") if name in names] or names
            if not obvious:
                raise Rejected("PoolNotFound", "the host has no active storage pool of files")
            if len(names) > 1 and obvious is names:
                raise Rejected("PoolAmbiguous", f"set `pool` to one of {', '.join(sorted(names))}")
            wanted = obvious[0]
        if wanted not in names:
            raise Rejected("PoolNotFound", f"there is no active storage pool of files {wanted!r}")
        return self._directories[wanted]

    def make(self, volume: Volume) -> None:
        """One that exists is kept as it is: it may hold data."""
        pool, name = self._place(volume.path)
        if not unless(_NO_VOLUME, pool.storageVolLookupByName, name):
            pool.createXML(_volume_xml(name, volume, "qcow2"))

    def upload(self, path: str, content: bytes) -> None:
        """Into a new file, so that a guest which has the old one open keeps a whole one."""
        pool, name = self._place(path)
        if old := unless(_NO_VOLUME, pool.storageVolLookupByName, name):
            old.delete()
        volume = pool.createXML(_volume_xml(name, Volume(path, len(content)), "raw"))
        stream = self._connection.newStream()
        volume.upload(stream, 0, len(content))
        while content:
            content = content[stream.send(content[:65536]) :]
        stream.finish()

    def download(self, path: str) -> bytes:
        pool, name = self._place(path)
        stream = self._connection.newStream()
        pool.storageVolLookupByName(name).download(stream, 0, 0)
        content = b"".join(iter(lambda: stream.recv(65536), b""))
        stream.finish()
        return content

    def check_reachable(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._place(path)

    def _place(self, path: str) -> tuple[Any, str]:
        directory, _, name = path.rpartition("/")
        for pool, its_directory in self._directories.items():
            if its_directory == directory:
                return self._pools[pool], name
        raise Rejected("PoolNotFound", f"no active storage pool holds {path}; start its pool")

    def _images(self, name: str) -> list[Image]:
        images = []
        for pool_name, pool in self._pools.items():
            if volume := unless(_NO_VOLUME, pool.storageVolLookupByName, name):
                description = fromstring(volume.XMLDesc())
                qcow2 = description.find("target/format[@type='qcow2']") is not None
                backing = description.findtext("backingStore/path", "")
                size = int(description.findtext("capacity", "0"))
                images.append(
                    Image(volume.path(), pool_name, size, "qcow2" if qcow2 else "raw", backing)
                )
        return images


def _volume_xml(name: str, volume: Volume, image: str) -> str:
    element = Element("volume")
    SubElement(element, "name").text = name
    SubElement(element, "capacity").text = str(volume.size)
    SubElement(element, "allocation").text = "0"
    SubElement(SubElement(element, "target"), "format", type=image)
    if volume.backing:
        store = SubElement(element, "backingStore")
        SubElement(store, "path").text = volume.backing
        SubElement(store, "format", type=volume.backing_format)
    return tostring(element, "unicode")
