"""Plays a server or an agent, in steps that other hosts can see between."""

import base64
import json
import os
import time
from collections.abc import Callable

from .. import credentials
from ..common import DATA, ETCD, KUBECONFIG, SERVER, Fatal, log, read, write
from ..interface import Start
from ..node import Node, host_address
from . import answers, kubelet
from .world import HOST, Json, World, stamp

# Each holds only the number of its cluster.
WAL = f"{ETCD}/member/wal/0.wal"
SQLITE = f"{SERVER}/db/state.db"
KNOWN_SERVERS = f"{DATA}/agent/etc/k3s-agent-load-balancer.json"
CONTENT = ("nodes", "secrets", "objects")
TICK = 0.05
KUBECONFIG_TEXT = """\
apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {}
    server: https://{address}:6443
  name: default
contexts:
- context:
    cluster: default
    user: default
  name: default
current-context: default
kind: Config
preferences: {{}}
users:
- name: default
  user:
    client-certificate-data: {}
    client-key-data: {}
"""


class Removed(Exception):
    pass


def until(step: Callable[[World], bool | str | None]) -> None:
    """Tries the step after each change of the world, for a day at most, until it gives True. A text is logged."""
    said: object = None
    deadline = time.monotonic() + 86400
    while time.monotonic() < deadline:
        with World() as world:
            outcome = step(world)
        if outcome is True:
            return
        if said != (said := outcome) and outcome:
            log("info", outcome)
        while stamp() == world.stamp and time.monotonic() < deadline:
            time.sleep(TICK)
        time.sleep(TICK)
    raise Fatal("the stand-in runs for a day at most")


def pem(kind: str) -> str:
    return f"-----BEGIN {kind}-----\n{base64.b64encode(os.urandom(48)).decode()}\n-----END {kind}-----\n"


def member_of(node: Node, learner: bool) -> Json:
    return {"name": node.member(), "id": int.from_bytes(os.urandom(8)), "address": node.address, "learner": learner}


def found(world: World, node: Node, datastore: str, origin: Json | None = None) -> None:
    objects: Json = {"configmaps": [], "pods": [], "volumes": [], "longhorn": None, "cni": False}
    cluster: Json = {"id": len(world.clusters), "ca": credentials.digest(read(credentials.CA)), "founder": HOST}
    cluster |= {"datastore": datastore, "restored": bool(origin), "most_down": 0, "orphans": [], "flannel": ""}
    cluster |= {"nodes": {}, "secrets": {}, "objects": objects}
    cluster |= json.loads(json.dumps({key: origin[key] for key in CONTENT})) if origin else {}
    cluster["members"] = [member_of(node, learner=False)] if datastore == "etcd" else []
    world.clusters.append(cluster)
    write(WAL if datastore == "etcd" else SQLITE, str(cluster["id"]))


def reach(world: World, node: Node, url: str) -> Json | None:
    """An agent also tries the servers that it has met, as long as its `server` is unchanged."""
    address = url.removeprefix("https://").rstrip("/")
    known = json.loads(read(KNOWN_SERVERS) or "{}") if node.config.command == "agent" else {}
    addresses = [address] + (known["ServerAddresses"] if known.get("ServerURL") == url else [])
    servers = [k3s for address in addresses for k3s in world.running.values() if address in k3s.get("listens", [])]
    return min(servers, key=lambda k3s: not world.answers(k3s), default=None)


class Backend:
    def make_ca(self) -> None:
        credentials.install({"tls/server-ca.crt": pem("CERTIFICATE"), "tls/server-ca.key": pem("EC PRIVATE KEY")})

    def ca_of(self, node: Node, url: str) -> str:
        with World() as world:
            if not (server := reach(world, node, url)):
                raise Fatal(f'failed to get CA certs: Get "{url}/cacerts": connect: connection refused')
            self.server, self.answered = server, world.answers(server)
        return str(server["ca"])

    def offer_of(self, node: Node, url: str, user: str, password: str) -> str:
        if not self.answered:
            raise Fatal(f"{url}: 503 Service Unavailable")
        return str(self.server["offers"].get(f"{user}:{password}", '{"error": "not authorized"}'))

    def add_learner(self, world: World, node: Node) -> bool | str:
        cluster = world.clusters[self.server["cluster"]]
        if cluster["datastore"] != "etcd":
            raise Fatal("etcd datastore disabled")
        others = [member for member in cluster["members"] if member["name"] != node.member()]
        if any(member["name"].rpartition("-")[0] == node.name for member in others):
            os.remove(f"{ETCD}/name")
            raise Fatal("etcd cluster join failed: duplicate node name found, please use a unique name for this node")
        if any(member["address"] == node.address for member in others):
            raise Fatal("etcd cluster join failed: etcdserver: Peer URLs already exists")
        if others == cluster["members"]:
            if any(member["learner"] for member in others):
                return "Waiting for other members to finish joining etcd cluster: etcdserver: too many learner members"
            if world.down(others):
                raise Fatal("etcd cluster join failed: etcdserver: unhealthy cluster")
            cluster["members"].append(member_of(node, learner=True))
        write(WAL, str(cluster["id"]))
        return True

    def open_database(self, world: World, node: Node, start: Start) -> bool | str:
        if world.has("never-ready"):
            return "Waiting for containerd startup"
        if start == "join" and (outcome := self.add_learner(world, node)) is not True:
            return outcome
        if start == "found":
            found(world, node, "etcd", world.clusters[int(read(SQLITE))] if read(SQLITE) else None)
            if read(SQLITE):
                os.rename(SQLITE, f"{SQLITE}.migrated")
        if start == "sqlite" and not read(SQLITE):
            found(world, node, "sqlite")
        logins = credentials.passwords(read(f"{SERVER}/{credentials.PASSWD}")).items()
        k3s = {
            "cluster": int(read(SQLITE if start == "sqlite" else WAL)),
            "member": None if start == "sqlite" else node.member(),
            "listens": [f"{address}:6443" for address in (node.address, host_address(), HOST)],
            "ca": read(credentials.CA),
            "offers": {f"{user}:{password}": credentials.offer(user, password) for user, password in logins},
        }
        world.run(k3s)
        return True

    def serve(self, node: Node, start: Start) -> None:
        def once_quorate(step: Callable[[World, Json], bool | None]) -> None:
            def checked(world: World) -> bool | str | None:
                k3s = world.running[HOST]
                cluster = world.clusters[k3s["cluster"]]
                if k3s["member"] not in [None] + [member["name"] for member in cluster["members"]]:
                    raise Removed
                return step(world, cluster) if world.quorum(cluster) else "Failed to test etcd connection: no leader"

            time.sleep(TICK)
            until(checked)

        def promote(world: World, cluster: Json) -> bool:
            for member in cluster["members"]:
                member["learner"] &= member["name"] != world.running[HOST]["member"]
            cluster["flannel"] = node.config.critical()["flannel-backend"]
            world.running[HOST]["serving"] = True
            return True

        def register(world: World, cluster: Json) -> bool:
            # A server checks its own password on its own disk, so a stale secret does not stop it.
            if not kubelet.claim_name(cluster, node):
                log("warning", f"NodePasswordValidationFailed: unable to verify password for node {node.name}")
            kubelet.register(cluster, node)
            world.running[HOST]["kubelet"] = node.name
            return True

        def tend(world: World, cluster: Json) -> None:
            kubelet.report(cluster, node)
            kubelet.clear_up(world, cluster)

        until(lambda world: self.open_database(world, node, start))
        texts = read(credentials.CA), pem("CERTIFICATE"), pem("EC PRIVATE KEY")
        encoded = [base64.b64encode(text.encode()).decode() for text in texts]
        write(KUBECONFIG, KUBECONFIG_TEXT.format(*encoded, address=node.config.get("bind-address", "127.0.0.1")))
        answers.give_in_the_background()
        try:
            once_quorate(promote)
            node.ready()
            once_quorate(register)
            once_quorate(tend)
        except Removed:
            pass

    def work(self, node: Node) -> None:
        url = node.config.get("server")

        def connect(world: World) -> Json | None:
            server = reach(world, node, url)
            if not server or not world.answers(server) or server["ca"] != self.server["ca"]:
                return None
            cluster = world.clusters[server["cluster"]]
            addresses = [f"{member['address']}:6443" for member in world.voters(cluster)]
            if (known := json.dumps({"ServerURL": url, "ServerAddresses": addresses})) != read(KNOWN_SERVERS):
                write(KNOWN_SERVERS, known)
            return cluster

        def register(world: World) -> bool | str:
            if world.has("never-ready") or not (cluster := connect(world)):
                return "Waiting to retrieve agent configuration; server is not ready"
            if not kubelet.claim_name(cluster, node):
                return "Waiting to retrieve agent configuration: Node password rejected, duplicate hostname"
            kubelet.register(cluster, node)
            world.run({"cluster": cluster["id"], "kubelet": node.name})
            return True

        def tend(world: World) -> None:
            if cluster := connect(world):
                world.running[HOST]["cluster"] = cluster["id"]
                kubelet.report(cluster, node)

        until(register)
        node.ready()
        time.sleep(TICK)
        until(tend)

    def snapshot(self) -> bytes:
        with World() as world:
            if not (k3s := world.running.get(HOST)) or "listens" not in k3s:
                raise Fatal("see server log for details: dial tcp 127.0.0.1:6443: connect: connection refused")
            if not k3s["member"]:
                raise Fatal("see server log for details: etcd datastore disabled")
            if not world.answers(k3s) or world.has("snapshot-fails"):
                raise Fatal("see server log for details: Internal error occurred: etcd-snapshot error")
            return b"" if world.has("snapshot-vanishes") else json.dumps(world.clusters[k3s["cluster"]]).encode()

    def restore(self, node: Node, database: bytes | None) -> None:
        with World() as world:
            try:
                origin = world.clusters[int(read(WAL))] if database is None else json.loads(database)
            except ValueError:
                raise Fatal("the snapshot's sha256 does not match") from None
            write(f"{ETCD}/name", "")
            found(world, node, "etcd", origin)
