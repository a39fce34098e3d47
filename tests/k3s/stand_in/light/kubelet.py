"""A node's dealings with its Node, and the controllers that clear up after a deleted one."""

import hashlib

from ..common import now
from ..node import Node
from .world import Json, World


def claim_name(cluster: Json, node: Node) -> bool:
    hashed = hashlib.sha256(node.password().encode()).hexdigest()
    return bool(cluster["secrets"].setdefault(f"{node.name}.node-password.k3s", hashed) == hashed)


def register(cluster: Json, node: Node) -> None:
    """Taints count only for a new Node. Labels are added at every start, and never removed."""
    labels = {"kubernetes.io/hostname": node.name, "kubernetes.io/os": "linux"} | node.labels()
    annotations, taints = node.annotations(), node.taints()
    if node.config.command == "server":
        labels["node-role.kubernetes.io/control-plane"] = "true"
        labels |= {"node-role.kubernetes.io/etcd": "true"} if cluster["datastore"] == "etcd" else {}
    new = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "creationTimestamp": now(), "labels": {}, "annotations": {}},
        "spec": {"taints": taints} if taints else {},
        "status": {"conditions": [{"type": "Ready", "status": "False", "reason": "KubeletNotReady"}]},
    }
    metadata = cluster["nodes"].setdefault(node.name, new)["metadata"]
    metadata["labels"] |= labels
    metadata["annotations"] |= annotations
    cluster["nodes"][node.name]["status"] |= {
        "addresses": [{"type": "InternalIP", "address": node.address}, {"type": "Hostname", "address": node.name}],
        "nodeInfo": {"kubeletVersion": node.version, "architecture": "amd64", "operatingSystem": "linux"},
    }


def report(cluster: Json, node: Node) -> None:
    """A kubelet whose Node was deleted does not register again until it restarts."""
    if node.name not in cluster["nodes"]:
        return
    ready = cluster["flannel"] != "none" or cluster["objects"]["cni"]
    conditions = [{"type": "Ready", "status": str(ready), "reason": "KubeletReady" if ready else "KubeletNotReady"}]
    conditions[0]["message"] = "kubelet is posting ready status" if ready else "cni plugin not initialized"
    if node.config.command == "server" and cluster["datastore"] == "etcd":
        conditions.insert(0, {"type": "EtcdIsVoter", "status": "True", "reason": "MemberNotLearner"})
    cluster["nodes"][node.name]["status"]["conditions"] = conditions
    cluster["nodes"][node.name]["status"]["nodeInfo"]["kubeletVersion"] = node.version


def clear_up(world: World, cluster: Json) -> None:
    """The member goes before its Node, and the password a round later."""
    for name in cluster["orphans"]:
        cluster["secrets"].pop(f"{name}.node-password.k3s", None)
    cluster["orphans"] = []
    for name, node in list(cluster["nodes"].items()):
        if "deletionTimestamp" not in node["metadata"]:
            continue
        named = [node["metadata"]["annotations"].get(f"etcd.k3s.cattle.io/node-{key}") for key in ("name", "address")]
        if member := next((m for m in cluster["members"] if [m["name"], m["address"]] == named), None):
            # etcd refuses a removal that would cost its quorum, and the Node stays until it agrees.
            if not world.quorum(cluster, without=member):
                continue
            cluster["members"].remove(member)
        del cluster["nodes"][name]
        cluster["orphans"].append(name)
        cluster["objects"]["pods"] = [pod for pod in cluster["objects"]["pods"] if pod["spec"]["nodeName"] != name]
