"""The controllers that k3s adds to Kubernetes. Each call is one round."""

import glob
import os
from typing import Any

from ..common import KUBECONFIG, SERVER, Fatal, log, now
from . import etcd, tls
from .children import run
from .supervisor import SECRETS, SUFFIX

FINALIZER = "wrangler.cattle.io/managed-etcd-controller"


def promote(members: list[etcd.Member]) -> None:
    for member in members:
        if member.get("isLearner") and member.get("name"):
            etcd.ask("cluster/member/promote", {"ID": str(member["ID"])})
            log("info", f"Promoted learner {member['name']}")


def member_of(meta: dict[str, Any], members: list[etcd.Member]) -> etcd.Member | None:
    name, address = (meta.get("annotations", {}).get(f"etcd.k3s.cattle.io/node-{key}") for key in ("name", "address"))
    return next((m for m in members if m.get("name") == name and etcd.peer_url(address) in m["peerURLs"]), None)


def tend(node: dict[str, Any], members: list[etcd.Member]) -> None:
    meta = node["metadata"]
    path, member = f"/api/v1/nodes/{meta['name']}", member_of(meta, members)
    if "deletionTimestamp" in meta:
        # If etcd refuses, the Node stays.
        if member:
            etcd.ask("cluster/member/remove", {"ID": str(member["ID"])})
            log("info", f"Removed {member['name']} from etcd")
        tls.api("PATCH", path, {"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}})
        return
    if FINALIZER not in meta.get("finalizers", []):
        tls.api("PATCH", path, {"metadata": {"finalizers": [FINALIZER]}})
    if member and not any(condition["type"] == "EtcdIsVoter" for condition in node["status"]["conditions"]):
        voter = {"type": "EtcdIsVoter", "status": "True", "reason": "MemberNotLearner", "lastHeartbeatTime": now()}
        tls.api("PATCH", f"{path}/status", {"status": {"conditions": [voter]}})


def own_passwords(nodes: list[dict[str, Any]]) -> None:
    """The garbage collector of Kubernetes then deletes each secret some time after its Node."""
    uids = {node["metadata"]["name"]: node["metadata"]["uid"] for node in nodes}
    for secret in tls.api("GET", f"{SECRETS}?fieldSelector=type=k3s.cattle.io/node-password")["items"]:
        name = secret["metadata"]["name"].removesuffix(SUFFIX)
        if name in uids and "ownerReferences" not in secret["metadata"]:
            owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uids[name]}
            tls.api("PATCH", f"{SECRETS}/{name}{SUFFIX}", {"metadata": {"ownerReferences": [owner]}})


def lead() -> None:
    """Only etcd's leader does this."""
    if not etcd.leads():
        return
    promote(members := etcd.members())
    own_passwords(nodes := tls.api("GET", "/api/v1/nodes")["items"])
    for node in nodes:
        tend(node, members)


def deploy(kubectl: str, applied: dict[str, int]) -> None:
    """Applies the manifests whose times are not those in `applied`."""
    for path in sorted(glob.glob(f"{SERVER}/manifests/**/*", recursive=True)):
        if path.endswith((".yaml", ".yml", ".json")) and applied.get(path) != (changed := os.stat(path).st_mtime_ns):
            try:
                run(kubectl, f"--kubeconfig={KUBECONFIG}", "apply", "--server-side", "--force-conflicts", "-f", path)
                applied[path] = changed
            except Fatal as refusal:
                log("error", f"Failed to process config: failed to process {path}: {refusal}")
