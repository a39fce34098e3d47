"""Checks that every run leaves the VMs that the job asks for, and the same ones."""

import hashlib
import io
import json
import re
from pathlib import Path
from urllib.parse import unquote

import pycdlib  # type: ignore[import-untyped, import-not-found, unused-ignore]

from jobs import Job
from simulator import Json

# Drawn by chance or from the clock; the description holds only pvepipe's mark.
IGNORED = {"description", "meta", "smbios1", "vmgenid"}


def user_data(path: Path) -> str:
    iso, data = pycdlib.PyCdlib(), io.BytesIO()
    iso.open(str(path))
    iso.get_file_from_iso_fp(data, joliet_path="/user-data")
    iso.close()
    return hashlib.sha256(data.getvalue()).hexdigest()


def left_in(dump: Path, job: Job) -> Json:
    """Each VM by name: its node, power and settings, with a disk's contents in place of the volume's name."""
    snapshot = json.loads((dump / "snapshot.json").read_text())
    volumes = {(volume["node"], volume["volid"]): volume for volume in snapshot["volumes"]}

    def setting(node: str, key: str, line: str) -> object:
        first, *options = line.split(",")
        if volume := volumes.get((node, first)):
            return [volume["storage"], volume["size"], volume["content"], sorted(options)]
        if ":iso/" in first:
            return user_data(dump / node / first.replace(":", "/"))
        if key == "tags":
            return [tag for tag in line.split(";") if not tag.startswith("pvepipe-")]
        return unquote(line).strip() if key == "sshkeys" else re.sub("=BC:24:11:[0-9A-F:]{8}", "", line)

    planted = {9000} | {vm["vmid"] for vm in job.cluster.get("vms", [])}
    made = [vm for vmid, vm in snapshot["vms"].items() if int(vmid) not in planted]
    found = sorted((vm["config"]["name"], vm["node"], vm["running"], vm["boots"], vm["pending"]) for vm in made)
    if found != sorted((record["name"], record["node"], True, 1, {}) for record in job.records):
        raise SystemExit(f"bench: a run did not leave one running VM for each record, on its node: {found[:10]}")
    return {
        vm["config"]["name"]: {
            key: value
            for key, line in vm["config"].items()
            if key not in IGNORED and (value := setting(vm["node"], key, line))
        }
        for vm in made
    }


def require_same(first: Json, other: Json, contender: str) -> None:
    for name, vm in first.items():
        for key in sorted(vm.keys() | other[name].keys()):
            if (found := other[name].get(key)) != vm.get(key):
                raise SystemExit(f"bench: {contender} left {name} with {key} = {found}, not {vm.get(key)}")
