"""What a starting k3s knows of itself, and says in its Node."""

import base64
import hashlib
import json
import os
import socket

from . import flags
from .common import ETCD, Fatal, read, write
from .config import Config

PASSWORD = "/etc/rancher/node/password"
MASK = "********"
OWN_LABELS = ("hostname", "arch", "os", "region", "zone")


def host_address() -> str:
    """A stand-in host may have no network, so its address is in a file."""
    return read("/etc/stand-in-address").strip() or os.popen("hostname -I").read().split()[0]


class Node:
    def __init__(self, config: Config, version: str) -> None:
        self.config = config
        self.version = version
        self.name = config.get("node-name", os.uname().nodename).lower()
        self.address = (config.all("node-ip") or [host_address()])[0]

    def password(self) -> str:
        if not read(PASSWORD):
            write(PASSWORD, os.urandom(16).hex() + "\n")
        return read(PASSWORD).strip()

    def member(self) -> str:
        """Its name in etcd, which lasts as long as its database."""
        if not read(f"{ETCD}/name"):
            write(f"{ETCD}/name", f"{self.name}-{os.urandom(4).hex()}")
        return read(f"{ETCD}/name")

    def labels(self) -> dict[str, str]:
        """The configured labels. A kubelet may not give itself most of those in Kubernetes's own domains."""
        labels = dict(label.partition("=")[::2] for label in self.config.all("node-label"))
        for key in labels:
            domain, _, name = f".{key}".rpartition("/")
            allowed = domain.endswith((".node.kubernetes.io", ".kubelet.kubernetes.io")) or name in OWN_LABELS
            if domain.endswith((".kubernetes.io", ".k8s.io")) and not allowed:
                raise Fatal(f"kubelet exited: unknown 'kubernetes.io' or 'k8s.io' labels in --node-labels: [{key}]")
        return labels

    def taints(self) -> list[dict[str, str]]:
        taints = []
        for taint in self.config.all("node-taint"):
            pair, _, effect = taint.partition(":")
            if effect not in ("NoSchedule", "PreferNoSchedule", "NoExecute"):
                raise Fatal(f"kubelet exited: invalid taint spec: {taint}")
            key, _, value = pair.partition("=")
            taints.append({"key": key, "effect": effect} | ({"value": value} if value else {}))
        return taints

    def annotations(self) -> dict[str, str]:
        """These are written at every start."""
        line = self.config.line()
        words = [word for arg in line for word in (arg.split("=", 1) if arg.startswith("--") else [arg])]
        hidden = {"-t"} | {f"--{key}" for key in flags.SECRET}
        words = [MASK if before in hidden else word for before, word in zip([""] + words, words)]
        hidden = {flags.VARIABLES.get(key, "") for key in flags.SECRET}
        variables = {k: MASK if k in hidden else v for k, v in sorted(os.environ.items()) if k.startswith("K3S_")}
        args, env = (json.dumps(value, separators=(",", ":"), ensure_ascii=False) for value in (words, variables))
        for character in "<>&":
            args = args.replace(character, f"\\u{ord(character):04x}")
        annotations = {
            "k3s.io/node-args": args,
            "k3s.io/node-env": env,
            "k3s.io/node-config-hash": base64.b32encode(hashlib.sha256((args + env).encode()).digest()).decode(),
            "k3s.io/hostname": self.name,
            "k3s.io/internal-ip": self.address,
        }
        if self.config.command == "server" and os.path.isdir(f"{ETCD}/member/wal"):
            annotations["etcd.k3s.cattle.io/node-name"] = self.member()
            annotations["etcd.k3s.cattle.io/node-address"] = self.address
        return annotations

    def ready(self) -> None:
        """Tells systemd."""
        if path := os.environ.get("NOTIFY_SOCKET"):
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
                notify.sendto(b"READY=1\n", "\0" + path[1:] if path.startswith("@") else path)
