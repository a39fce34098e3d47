"""Seed ISOs: made for the contenders that cannot make their own, and read to compare what the guests would get."""

import io
import json
from pathlib import Path

import pycdlib  # type: ignore[import-untyped, import-not-found, unused-ignore]

from simulator import Json


def pack(record: Json, folder: Path) -> Path:
    rendered, path = record["cloud_init"]["rendered"], folder / f"{record['name']}.iso"
    iso = pycdlib.PyCdlib()
    iso.new(vol_ident="cidata", joliet=3)
    for number, key in enumerate(["user_data", "meta_data", "network_config"]):
        data = (rendered[key] if isinstance(rendered[key], str) else json.dumps(rendered[key])).encode()
        iso.add_fp(io.BytesIO(data), len(data), f"/{number}.;1", joliet_path="/" + key.replace("_", "-"))
    iso.write(str(path))
    return path


def read(path: Path, name: str) -> bytes:
    iso, data = pycdlib.PyCdlib(), io.BytesIO()
    iso.open(str(path))
    iso.get_file_from_iso_fp(data, joliet_path=f"/{name}")
    iso.close()
    return data.getvalue()
