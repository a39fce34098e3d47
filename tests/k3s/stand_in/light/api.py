"""What a server answers to a GET."""

import json

from .world import HOST, Json, World


class Refused(Exception):
    """kubectl prints this as it is, and exits with 1."""


def not_found(kind: str, name: str) -> Refused:
    return Refused(f'Error from server (NotFound): {kind} "{name}" not found')


def unreachable(server: str) -> Refused:
    return Refused(f"The connection to the server {server} was refused - did you specify the right host or port?")


def internal(cause: str) -> Refused:
    said = f'an error on the server ("{cause}") has prevented the request from succeeding'
    return Refused(f"Error from server (InternalError): {said}")


def local_cluster(world: World, path: str = "") -> Json:
    if "listens" not in (k3s := world.running.get(HOST, {})):
        raise unreachable("127.0.0.1:6443")
    if world.answers(k3s):
        return world.clusters[int(k3s["cluster"])]
    if path == "/db/info":
        raise internal("failed to get etcd MemberList")
    if not k3s["serving"]:
        raise Refused("Error from server (ServiceUnavailable): the server is currently unable to handle the request")
    if path == "/readyz":
        raise internal("[+]ping ok\\n[-]etcd failed: reason withheld\\nreadyz check failed")
    raise Refused("Error from server: etcdserver: request timed out")


def node_in(cluster: Json, name: str) -> Json:
    if name not in cluster["nodes"]:
        raise not_found("nodes", name)
    node: Json = cluster["nodes"][name]
    return node


def listing(kind: str, items: list[Json], version: str = "v1") -> str:
    return json.dumps({"kind": f"{kind}List", "apiVersion": version, "items": items}, separators=(",", ":")) + "\n"


def etcd_member(member: Json) -> Json:
    urls = {"peerURLs": [f"https://{member['address']}:2380"], "clientURLs": [f"https://{member['address']}:2379"]}
    return {"ID": member["id"], "name": member["name"]} | urls | ({"isLearner": True} if member["learner"] else {})


def get(world: World, path: str) -> str | None:
    """None if the stand-in lacks the path."""
    cluster = local_cluster(world, path)
    objects = cluster["objects"]
    match path.replace("%3D", "=").split("/")[1:]:
        case ["readyz"]:
            return "ok"
        case ["db", "info"] if cluster["datastore"] == "etcd":
            return json.dumps({"members": [etcd_member(m) for m in cluster["members"]]}, separators=(",", ":")) + "\n"
        case ["api", "v1", "nodes"]:
            return listing("Node", [cluster["nodes"][name] for name in sorted(cluster["nodes"])])
        case ["api", "v1", "nodes", name]:
            return json.dumps(node_in(cluster, name), separators=(",", ":")) + "\n"
        case ["api", "v1", "nodes", name, "proxy", "healthz"]:
            address = node_in(cluster, name)["status"]["addresses"][0]["address"]
            if world.kubelet_up(cluster, name):
                return "ok"
            cause = f"proxy error from 127.0.0.1:6443 while dialing {address}:10250, code 502: 502 Bad Gateway"
            raise Refused(f"Error from server (ServiceUnavailable): error trying to reach service: {cause}")
        case ["api", "v1", "persistentvolumes"]:
            return listing("PersistentVolume", objects["volumes"])
        case ["api", "v1", query] if query.startswith("pods?fieldSelector=spec.nodeName="):
            return listing("Pod", [pod for pod in objects["pods"] if pod["spec"]["nodeName"] == query.split("=", 2)[2]])
        case ["apis", "longhorn.io", "v1beta2", "volumes"] if objects["longhorn"] is not None:
            return listing("Volume", objects["longhorn"], "longhorn.io/v1beta2")
        case ["apis", "longhorn.io", "v1beta2", "volumes"] | ["db", "info"]:
            raise Refused("Error from server (NotFound): the server could not find the requested resource")
    return None
