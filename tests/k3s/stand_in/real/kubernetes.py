"""Starts the programs of Kubernetes, and containerd."""

import ipaddress
import json
import os
import socket

from ..common import DATA, KUBECONFIG, Fatal, lacks, read, write
from ..node import Node
from . import PLAYERS, PROGRAMS, tls
from .children import Children, options

AGENT = f"{DATA}/agent"
SOCKET = "/run/k3s/containerd.sock"


def program(node: Node, name: str) -> str:
    if node.version not in PLAYERS:
        raise lacks(f"a Kubernetes to play {node.version}")
    return f"{PROGRAMS}/{PLAYERS[node.version]}/{name}"


def serving_names(node: Node) -> list[str]:
    service = ipaddress.ip_network(node.config.critical()["service-cidr"])[1]
    return ["127.0.0.1", "localhost", "kubernetes", str(service), node.name, node.address, *node.config.all("tls-san")]


def start_api(node: Node, children: Children) -> None:
    values: dict[str, object] = {
        "advertise-address": node.address,
        "anonymous-auth": "false",
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "allow-privileged": "true",
        "etcd-servers": "https://127.0.0.1:2379",
        "kubelet-preferred-address-types": "InternalIP",
        "service-cluster-ip-range": node.config.critical()["service-cidr"],
        "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
    }
    for path, keys in {
        tls.CA: "client-ca-file etcd-cafile kubelet-certificate-authority",
        tls.SERVING: "tls-cert-file tls-private-key-file",
        tls.ADMIN: "etcd-certfile etcd-keyfile kubelet-client-certificate kubelet-client-key",
        tls.SERVICE_KEY: "service-account-key-file service-account-signing-key-file",
    }.items():
        values |= dict.fromkeys(keys.split(), path)
    children.start("kube-apiserver", [program(node, "kube-apiserver"), *options(values)])


def start_controllers(node: Node, children: Children) -> None:
    for name, more in (("kube-controller-manager", [f"--root-ca-file={tls.CA}"]), ("kube-scheduler", [])):
        children.start(name, [program(node, name), f"--kubeconfig={KUBECONFIG}", "--secure-port=0", *more])


def start_containerd(node: Node, children: Children) -> None:
    # A kubelet is Ready once a network is configured. No pod ever starts, since there are no images.
    if node.config.critical()["flannel-backend"] != "none":
        network = {"cniVersion": "1.0.0", "name": "none", "plugins": [{"type": "loopback"}]}
        write(f"{AGENT}/etc/cni/10-none.conflist", json.dumps(network))
    settings = f"""version = 2
root = "{AGENT}/containerd"
state = "/run/k3s/containerd"
grpc.address = "{SOCKET}"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "127.0.0.1:1/pause"
containerd.snapshotter = "native"
cni.conf_dir = "{AGENT}/etc/cni"
"""
    write(f"{AGENT}/etc/containerd.toml", settings)
    children.start("containerd", [f"{PROGRAMS}/debian/containerd", f"--config={AGENT}/etc/containerd.toml"])

    def listens() -> None:
        with socket.socket(socket.AF_UNIX) as probe:
            if error := probe.connect_ex(SOCKET):
                raise Fatal(os.strerror(error))

    children.wait("containerd", listens)


def start_kubelet(node: Node, children: Children, port: int) -> None:
    """Returns once its Node exists and is annotated. The API is at `port` of the loopback address."""
    if os.access("/proc/sys/vm/panic_on_oom", os.W_OK):
        raise Fatal("/proc/sys is writable, so a kubelet would change the real machine's kernel")
    start_containerd(node, children)
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": tls.CA}},
        "tlsCertFile": tls.KUBELET,
        "tlsPrivateKeyFile": tls.KUBELET,
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "registerWithTaints": node.taints(),
        # The rest lets it run without any power over the machine, however full that is.
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        "localStorageCapacityIsolation": False,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "resolvConf": "",
    }
    values: dict[str, object] = {
        "config": f"{AGENT}/etc/kubelet.json",
        "kubeconfig": f"{AGENT}/kubelet.kubeconfig",
        "root-dir": f"{AGENT}/kubelet",
        "hostname-override": node.name,
        "node-ip": node.address,
        "node-labels": ",".join(f"{key}={value}" for key, value in node.labels().items()),
    }
    write(f"{AGENT}/etc/kubelet.json", json.dumps(settings))
    write(f"{AGENT}/kubelet.kubeconfig", tls.kubeconfig(port, tls.KUBELET))
    children.start("kubelet", [program(node, "kubelet"), *options(values)])

    server = node.config.command == "server"
    roles = {f"node-role.kubernetes.io/{role}": "true" for role in ("control-plane", "etcd") if server}
    patch = {"metadata": {"annotations": node.annotations(), "labels": node.labels() | roles}}
    client = tls.client(read(tls.CA), tls.ADMIN if server else tls.KUBELET)
    path = f"/api/v1/nodes/{node.name}"
    children.wait("the Node", lambda: tls.call(client, f"127.0.0.1:{port}", "PATCH", path, patch))
