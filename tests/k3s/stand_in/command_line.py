"""Picks the subcommand. Imports wait until they are needed, since tests call `k3s kubectl` hundreds of times."""

import os
import sys

from .common import Fatal, lacks, log


def run(version: str, package: str, command: str, args: list[str]) -> None:
    import fcntl

    # Python is started without its site module, which is slow, so PyYAML's folder is added by hand.
    sys.path.append("/usr/lib/python3/dist-packages")
    from . import flags, snapshots, start
    from .config import Config
    from .node import Node

    node = Node(Config(command, args), version)
    backend = __import__(f"{package}.backend", fromlist=["Backend"]).Backend()
    if command == "etcd-snapshot":
        return snapshots.command(node, backend)
    for key in flags.LACKING:
        if node.config.get(key, "false") != "false":
            raise lacks(f"--{key}")
    log("info", f"Starting k3s {version} (abcdef12)")
    # This lock plays the ports that a second k3s on the host would find taken.
    os.makedirs("/run/k3s", exist_ok=True)
    try:
        fcntl.flock(os.open("/run/k3s/ports", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Fatal("listen tcp 127.0.0.1:6444: bind: address already in use") from None
    if command == "agent":
        start.agent(node, backend)
    elif node.config.on("cluster-reset"):
        snapshots.reset(node, backend)
    elif node.config.get("cluster-reset-restore-path"):
        raise Fatal("invalid flag use; --cluster-reset required with --cluster-reset-restore-path")
    else:
        start.server(node, backend)


def main(version: str, backend: str) -> int:
    package = f"{__package__}.{backend}"
    args = ["kubectl"] * (os.path.basename(sys.argv[0]) == "kubectl") + sys.argv[1:]
    try:
        match args:
            case ["--version" | "-v"]:
                print(f"k3s version {version} (abcdef12)\ngo version go1.24.9")
            case ["kubectl", *rest]:
                return int(__import__(f"{package}.kubectl", fromlist=["main"]).main(rest))
            case ["server" | "agent" | "etcd-snapshot" as command, *rest]:
                run(version, package, command, rest)
            case _:
                raise lacks(f"the command {' '.join(args[:1])}")
    except Fatal as error:
        log("fatal", str(error))
        return 1
    return 0
