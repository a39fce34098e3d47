"""Checks that every run leaves the VMs that the job asks for, and the same ones."""

import hashlib
import re
from pathlib import Path
from urllib.parse import unquote

import seeds
from jobs import Job
from simulator import Cluster, Json

# Drawn by chance or from the clock; the description holds only pvepipe's mark.
IGNORED = {"description", "meta", "smbios1", "vmgenid"}

# The defaults that the bpg provider spells out: whole settings, and then parts of a disk's or a card's. All are
# Proxmox's too, except the console's keyboard layout.
DEFAULTS = {
    "acpi": "1",
    "agent": "enabled=0,fstrim_cloned_disks=0,type=virtio",
    "bios": "seabios",
    "cpu": "kvm64",
    "keyboard": "en-us",
    "numa": "0",
    "protection": "0",
    "sockets": "1",
    "tablet": "1",
    "template": "0",
}
DEFAULT_PARTS = set("aio=io_uring backup=1 cache=none discard=ignore firewall=0 iothread=0 replicate=1 ssd=0".split())


def seed(path: Path) -> list[object]:
    """The addresses stand for the network config, which cloud-init takes in two formats."""
    addresses = set(re.findall(r"(?:\d+\.){3}\d+(?:/\d+)?", seeds.read(path, "network-config").decode()))
    return [hashlib.sha256(seeds.read(path, "user-data")).hexdigest(), sorted(addresses - {"0.0.0.0/0"})]


def settings(vm: Json, volumes: dict[tuple[str, str], Json], dump: Path) -> Json:
    """A disk's contents stand in place of the volume's name."""
    config = vm["config"]
    found: Json = {}
    # Without a target, the balloon lets the guest have all of its memory.
    defaults = DEFAULTS | {"balloon": config["memory"]}
    for key, line in config.items():
        if key in IGNORED or line == defaults.get(key):
            continue
        parts = [part for part in re.sub("=BC:24:11:[0-9A-F:]{8}", "", line).split(",") if part not in DEFAULT_PARTS]
        if volume := volumes.get((vm["node"], parts[0])):
            # A cloud-init drive's line states its size only if it was cloned.
            options = [part for part in parts[1:] if not part.startswith("size=")]
            found[key] = [volume["storage"], volume["size"], volume["content"], sorted(options)]
        elif ":iso/" in parts[0]:
            # The provider cannot use pvepipe's slot.
            found.setdefault("seeds", []).append(seed(dump / vm["node"] / parts[0].replace(":", "/")))
        elif key == "tags":
            found[key] = [tag for tag in line.split(";") if not tag.startswith("pvepipe-")]
        else:
            found[key] = unquote(line).strip() if key == "sshkeys" else sorted(parts)
    if "seeds" in found:
        # Beside a seed it is only a note for people, and the provider cannot set it without a cloud-init drive.
        found.pop("ipconfig0", None)
    return {key: value for key, value in found.items() if value}


def left_in(cluster: Cluster, job: Job) -> Json:
    """Each VM's settings, by its name."""
    snapshot = cluster.dump()
    volumes = {(volume["node"], volume["volid"]): volume for volume in snapshot["volumes"]}
    planted = {9000} | {vm["vmid"] for vm in job.cluster.get("vms", [])}
    made = [vm for vmid, vm in snapshot["vms"].items() if int(vmid) not in planted]
    found = sorted((vm["config"]["name"], vm["node"], vm["running"], vm["boots"], vm["pending"]) for vm in made)
    if found != sorted((record["name"], record["node"], True, 1, {}) for record in job.records):
        raise SystemExit(f"bench: a run did not leave one running VM for each record, on its node: {found[:10]}")
    return {vm["config"]["name"]: settings(vm, volumes, cluster.folder) for vm in made}


def require_same(first: Json, other: Json, contender: str) -> None:
    for name, vm in first.items():
        for key in sorted(vm.keys() | other[name].keys()):
            if (found := other[name].get(key)) != vm.get(key):
                raise SystemExit(f"bench: {contender} left {name} with {key} = {found}, not {vm.get(key)}")
