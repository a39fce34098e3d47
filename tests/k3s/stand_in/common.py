"""Paths, logging and files. Every call imports this, so it imports little."""

import os
import sys
import time

DATA = "/var/lib/rancher/k3s"
SERVER = f"{DATA}/server"
ETCD = f"{SERVER}/db/etcd"
KUBECONFIG = "/etc/rancher/k3s/k3s.yaml"


class Fatal(Exception):
    """Ends k3s with status 1. A waiting agent logs it and tries again."""


def lacks(what: str) -> Fatal:
    return Fatal(f"the stand-in k3s lacks {what}")


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def log(level: str, message: str) -> None:
    quoted = message.replace('"', '\\"')
    print(f'time="{now()}" level={level} msg="{quoted}"', file=sys.stderr, flush=True)


def read(path: str) -> str:
    """A missing file reads as empty."""
    try:
        with open(path, encoding="utf-8") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def write(path: str, text: str, mode: int = 0o600) -> None:
    """Renames into place, since a test may cut the power at any moment."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(os.open(f"{path}.tmp", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "w", encoding="utf-8") as file:
        file.write(text)
    os.replace(f"{path}.tmp", path)
