"""The verbs of hosts/control that show or arrange the world. This runs outside the hosts."""

import json
import sys

from ..common import read
from .world import Json, World

FAULTS = ("never-ready", "snapshot-fails", "snapshot-vanishes")


def truth(world: World) -> Json:
    clusters = [
        {key: cluster[key] for key in ("ca", "datastore", "founder", "restored", "most_down", "nodes", "objects")}
        | {"members": [member | {"up": world.up(member)} for member in cluster["members"]]}
        | {"secrets": sorted(cluster["secrets"]), "quorum": world.quorum(cluster)}
        for cluster in world.clusters
    ]
    hosts = [line.split()[0] for line in read(f"{world.folder}/starts").splitlines() if " k3s" in line]
    return {"clusters": clusters, "starts": {host: hosts.count(host) for host in sorted(set(hosts))}}


def pod(node: str, name: str, kind: str) -> Json:
    owner = {"kind": "DaemonSet" if kind == "daemon" else "ReplicaSet", "name": name, "controller": True}
    metadata = {"name": name, "namespace": "default", "labels": {"kind": kind}, "ownerReferences": [owner]}
    return {"metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": "Running"}}


def local_volume(node: str, claim: str) -> Json:
    place = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    notes = {"pv.kubernetes.io/provisioned-by": "rancher.io/local-path", "local.path.provisioner/selected-node": node}
    spec = {
        "storageClassName": "local-path",
        "claimRef": {"kind": "PersistentVolumeClaim", "namespace": "default", "name": claim},
        "local": {"path": f"/var/lib/rancher/k3s/storage/pvc-{claim}_default_{claim}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [place]}},
    }
    return {"metadata": {"name": f"pvc-{claim}", "annotations": notes}, "spec": spec, "status": {"phase": "Bound"}}


def put(world: World, kind: str, item: Json) -> None:
    """Into the newest cluster, in place of any item of that name."""
    objects = world.clusters[-1]["objects"]
    objects[kind] = [old for old in objects[kind] or [] if old["metadata"]["name"] != item["metadata"]["name"]] + [item]


def main(folder: str, *args: str) -> None:
    with World(folder) as world:
        match args:
            case ["world"]:
                print(json.dumps(truth(world), indent=1))
            case ["pod", node, name, *kind] if kind in ([], ["blocked"], ["daemon"]):
                put(world, "pods", pod(node, name, "".join(kind) or "plain"))
            case ["volume", node, claim]:
                put(world, "volumes", local_volume(node, claim))
            case ["longhorn", name, "healthy" | "degraded" | "faulted" | "unknown" as robustness]:
                state = "attached" if robustness in ("healthy", "degraded") else "detached"
                metadata = {"name": name, "namespace": "longhorn-system"}
                put(world, "longhorn", {"metadata": metadata, "status": {"robustness": robustness, "state": state}})
            case ["cni"]:
                world.clusters[-1]["objects"]["cni"] = True
            case [fault, host] if fault in FAULTS:
                world.all["faults"].append([host, fault])
            case ["mend", host]:
                world.all["faults"] = [fault for fault in world.all["faults"] if fault[0] != host]
            case _:
                sys.exit(f"control: unknown verb or wrong arguments: {' '.join(args)}")
