"""The small ISO image in which cloud-init's NoCloud datasource looks for its data."""

import json
from io import BytesIO

import pycdlib
from pycdlib.pycdlibexception import PyCdlibException

from reconciler.model.value import replace
from reconciler.providers import Key
from reconciler.providers.vm.cloudinit import BLANK, fingerprint, fingerprints, meta_data
from reconciler.providers.vm.libvirt.notes import Notes
from reconciler.providers.vm.spec import CloudInit

# Otherwise cloud-init writes the network settings once, tied to the MACs of the first boot.
_RENEW_NETWORK = "#cloud-config\nupdates: {network: {when: [boot-new-instance, boot]}}\n"


def seed_fingerprint(key: Key, name: str, data: CloudInit) -> str:
    return fingerprint(key, [name, data.user_data, data.network_config])


def seed_image(key: Key, name: str, data: CloudInit | None, notes: Notes) -> bytes:
    # A blank seed is another instance, so that user data which is added later still runs.
    instance = f"{key}-{BLANK}" if notes.cloud_init == BLANK else notes.instance or key
    files = {
        "meta-data": json.dumps(meta_data(instance, name)),
        "user-data": data.user_data if data else "",
    }
    if data and data.network_config:
        files["network-config"] = data.network_config
    if notes.renews_network:
        files["vendor-data"] = _RENEW_NETWORK
    iso = pycdlib.PyCdlib()
    iso.new(vol_ident="cidata", joliet=3, rock_ridge="1.09")
    for file, text in files.items():
        content = text.encode()
        short = f"/{file[:4].upper()}.;1"
        iso.add_fp(BytesIO(content), len(content), short, rr_name=file, joliet_path=f"/{file}")
    image = BytesIO()
    iso.write_fp(image)
    iso.close()
    return image.getvalue()


def noting_seed(notes: Notes, key: Key, image: bytes) -> Notes | None:
    """Return the notes with what this image gives a guest, or None if it is not a whole one."""
    iso = pycdlib.PyCdlib()
    try:
        iso.open_fp(BytesIO(image))
        files = {file: BytesIO() for file in next(iso.walk(rr_path="/"))[2]}
        for file, content in files.items():
            iso.get_file_from_iso_fp(content, rr_path=f"/{file}")
        texts = {file: content.getvalue().decode() for file, content in files.items()}
        meta = json.loads(texts["meta-data"])
        instance, name = meta["instance-id"], meta["local-hostname"]
    except (PyCdlibException, KeyError, ValueError):
        return None
    notes = replace(notes, renews_network="vendor-data" in texts)
    if instance == f"{key}-{BLANK}":
        return replace(notes, cloud_init=BLANK)
    data = CloudInit.model_construct(
        user_data=texts.get("user-data", ""), network_config=texts.get("network-config", "")
    )
    return replace(
        notes,
        cloud_init=seed_fingerprint(key, name, data),
        instance=instance,
        given=fingerprints(key, data),
    )
