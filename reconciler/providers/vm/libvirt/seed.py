"""The small ISO image in which cloud-init's NoCloud datasource looks for its data."""

import json
from io import BytesIO

import pycdlib

from reconciler.providers import Key
from reconciler.providers.vm.cloudinit import meta_data
from reconciler.providers.vm.spec import CloudInit


def seed_image(key: Key, name: str, data: CloudInit) -> bytes:
    files = {"meta-data": json.dumps(meta_data(key, name)), "user-data": data.user_data}
    if data.network_config:
        files["network-config"] = data.network_config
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
