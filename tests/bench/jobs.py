"""What the contenders are asked to make, and on which cluster."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from floor import Chain, Floor
from simulator import HERE, Json, Lab

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPFixBAMid+u93FJJdc2QVVE61Qn57yWp8Ckycr+sUiX you@example.lan"
# The other contenders are given VMIDs from here on, which spares them the search for free ones.
FIRST_VMID = 100_000


@dataclass
class Job:
    flow: str
    arguments: list[str]
    records: list[Json]
    # Empty for the simulator's default cluster.
    cluster: Json
    template_nodes: dict[int, str]
    floor: Callable[[Floor], Chain]

    def command(self, verb: str) -> list[str]:
        return ["pvepipe", self.flow, verb, *self.arguments]

    @property
    def nodes(self) -> int:
        return len(self.cluster["nodes"]) if self.cluster else 4


def flow(lab: Lab, name: str) -> Job:
    arguments = ["-var-file", str(HERE / f"inputs/{name}.tfvars")]
    records = [json.loads(line) for line in lab.output(["pvepipe", name, "records", *arguments]).splitlines()]
    return Job(name, arguments, records, {}, {9000: "pve1"}, {"k3s": Floor.k3s, "qfence": Floor.qfence}[name])


def address(network: int, index: int) -> str:
    return f"10.{network}.{1 + index // 250}.{1 + index % 250}/16"


def clone(index: int, node: str, template: int) -> Json:
    """Native cloud-init, as the bytes of an ISO would drown those of the listings and polls."""
    return {
        "name": f"vm-{index:05}",
        "stack": "fleet",
        "node": node,
        "template": template,
        "cores": 2,
        "memory_mib": 1024,
        "on_boot": True,
        "disks": [{"size_gib": 16}],
        "nics": [{"address": address(30, index), "gateway": "10.30.0.1"}],
        "cloud_init": {"user": "admin", "ssh_keys": [KEY]},
    }


def planted(vmid: int, node: str, disk: str, settings: Json) -> Json:
    config = {
        "cores": 1,
        "memory": "512",
        "boot": "order=scsi0",
        "scsihw": "virtio-scsi-pci",
        "scsi0": f"local-lvm:{disk}-{vmid}-disk-0,size=3G",
        "ide2": f"local-lvm:vm-{vmid}-cloudinit,media=cdrom",
        "net0": f"virtio=BC:24:11:{vmid.to_bytes(3).hex(':').upper()},bridge=vmbr0",
        "serial0": "socket",
        "smbios1": f"uuid=00000000-0000-4000-8000-{vmid:012}",
    }
    return {"node": node, "vmid": vmid, "config": config | settings, "running": disk == "vm"}


def fleet(lab: Lab, vms: int, nodes: int, strangers: int) -> Job:
    """Full clones, dealt out over the nodes, each of which has a template of its own."""
    names = [f"pve{number + 1}" for number in range(nodes)]
    templates = dict(enumerate(names, 9000))
    guests = [planted(vmid, node, "base", {"name": "debian", "template": 1}) for vmid, node in templates.items()]
    for index in range(strangers):
        settings = {"name": f"stranger-{index}", "ipconfig0": f"ip={address(40, index)},gw=10.40.0.1"}
        guests.append(planted(10_000 + index, names[index % nodes], "vm", settings))
    records = [clone(index, names[index % nodes], 9000 + index % nodes) for index in range(vms)]
    return Job(
        "vms",
        [lab.write(f"fleet-{vms}.json", json.dumps(records))],
        records,
        {"nodes": [{"name": name} for name in names], "vms": guests},
        templates,
        lambda floor: floor.fleet(vms, nodes, strangers),
    )
