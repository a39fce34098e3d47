"""Runs etcd, and changes its members through its JSON gateway."""

import os
import shutil
import tempfile
from typing import Any

from ..common import ETCD, Fatal, log, read
from ..node import Node
from . import PROGRAMS, tls
from .children import options, run

Member = dict[str, Any]


def ask(path: str, body: dict[str, object], address: str = "127.0.0.1:2379", timeout: int = 20) -> Any:
    return tls.call(tls.client(read(tls.CA), tls.ADMIN), address, "POST", f"/v3/{path}", body, timeout)


def members() -> list[Member]:
    """As /db/info has them. Without a quorum there is no answer."""
    listed = ask("cluster/member/list", {"linearizable": True}, timeout=5)["members"]
    return [member | {"ID": int(member["ID"])} for member in listed]


def leads() -> bool:
    status = ask("maintenance/status", {})
    return bool(status.get("leader") == status["header"]["member_id"])


def peer_url(address: str) -> str:
    return f"https://{address}:2380"


def join(node: Node, others: list[Member]) -> list[str]:
    """Adds this node as a learner, which etcd refuses while a member is down or learning. Returns the others."""
    peers, added = [], False
    for member in others:
        name = member.get("name", "")
        if name in ("", node.member()) and peer_url(node.address) in member["peerURLs"]:
            added = True
        elif name.rpartition("-")[0] == node.name:
            os.remove(f"{ETCD}/name")
            raise Fatal("etcd cluster join failed: duplicate node name found, please use a unique name for this node")
        else:
            peers.append(f"{name}={member['peerURLs'][0]}")
    if not added:
        log("info", f"Adding member {node.member()}={peer_url(node.address)} to etcd cluster {peers}")
        voter = node.config.get("server").removeprefix("https://").partition(":")[0]
        try:
            ask("cluster/member/add", {"peerURLs": [peer_url(node.address)], "isLearner": True}, f"{voter}:2379")
        except Fatal as refusal:
            raise Fatal(f"etcd cluster join failed: {refusal}") from None
    return peers


def identity(node: Node, peers: list[str]) -> dict[str, object]:
    return {
        "name": node.member(),
        "initial-advertise-peer-urls": peer_url(node.address),
        "initial-cluster": ",".join([*peers, f"{node.member()}={peer_url(node.address)}"]),
    }


def command(node: Node, peers: list[str]) -> list[str]:
    """etcd ignores the initial cluster once it has a log."""
    values = identity(node, peers) | {
        "data-dir": ETCD,
        "initial-cluster-state": "existing" if peers else "new",
        "listen-peer-urls": peer_url(node.address),
        "listen-client-urls": f"https://127.0.0.1:2379,https://{node.address}:2379",
        "advertise-client-urls": f"https://{node.address}:2379",
        # The suite watches the members here.
        "listen-metrics-urls": f"http://{node.address}:2381",
        "heartbeat-interval": 500,
        "election-timeout": 5000,
    }
    trust = {"cert-file": tls.SERVING, "key-file": tls.SERVING, "trusted-ca-file": tls.CA, "client-cert-auth": "true"}
    values |= {side + key: value for side in ("", "peer-") for key, value in trust.items()}
    return [f"{PROGRAMS}/debian/etcd", *options(values)]


def snapshot() -> bytes:
    # etcdctl would wait for a server that is not running.
    members()
    access = options({"endpoints": "https://127.0.0.1:2379", "cacert": tls.CA, "cert": tls.ADMIN, "key": tls.ADMIN})
    with tempfile.TemporaryDirectory() as folder:
        run(f"{PROGRAMS}/debian/etcdctl", *access, "snapshot", "save", f"{folder}/db")
        with open(f"{folder}/db", "rb") as file:
            return file.read()


def restore(node: Node, database: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/db", "wb") as file:
            file.write(database)
        values = identity(node, []) | {"data-dir": f"{folder}/etcd"}
        run(f"{PROGRAMS}/debian/etcdutl", "snapshot", "restore", f"{folder}/db", *options(values))
        shutil.move(f"{folder}/etcd/member", ETCD)
