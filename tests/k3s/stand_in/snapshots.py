"""`k3s etcd-snapshot` and `k3s server --cluster-reset`.

A snapshot is one line of JSON, with the version and the shared credentials, and then the backend's database.
"""

import json
import os
import re
import time

from . import credentials
from .common import ETCD, SERVER, Fatal, lacks, log, write
from .interface import Backend
from .node import Node
from .start import RESET_FLAG


def command(node: Node, backend: Backend) -> None:
    config = node.config
    folder = config.get("etcd-snapshot-dir", f"{SERVER}/db/snapshots")
    match config.words:
        case ["save"]:
            if config.on("etcd-s3") or config.on("etcd-snapshot-compress"):
                raise lacks("S3 and compressed snapshots")
            if config.get("etcd-snapshot-dir") and not os.path.isdir(folder):
                raise Fatal(f"failed to get etcd-snapshot-dir: stat {folder}: no such file or directory")
            # k3s can exit with 0 although etcd gave it nothing.
            if not (database := backend.snapshot()):
                return
            header = json.dumps({"version": node.version, "files": credentials.stored()})
            name = f"{config.get('name', 'on-demand')}-{node.name}-{int(time.time())}"
            os.makedirs(folder, 0o700, exist_ok=True)
            with open(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.write(header.encode() + b"\n" + database)
            log("info", f"Snapshot {name} saved.")
        case ["delete", *names] if names:
            for name in names:
                if found := "/" not in name and os.path.isfile(f"{folder}/{name}"):
                    os.remove(f"{folder}/{name}")
                log("info" if found else "warning", f"Snapshot {name} {'deleted' if found else 'not found'}.")
        case _:
            raise lacks(f"etcd-snapshot {' '.join(config.words)}")


def numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def load(node: Node, path: str) -> tuple[credentials.Files, bytes]:
    # k3s has moved into its own folder by now.
    path = os.path.join(SERVER, path)
    if not os.path.isfile(path):
        raise Fatal(f"etcd: snapshot path does not exist: {path}")
    with open(path, "rb") as file:
        try:
            header = json.loads(file.readline())
        except ValueError:
            raise Fatal("snapshot missing hash but --skip-hash-check=false") from None
        if numbers(node.version) < numbers(header["version"]):
            raise Fatal(f"the snapshot is from {header['version']}, which is later than {node.version}")
        return header["files"], file.read()


def reset(node: Node, backend: Backend) -> None:
    if node.config.get("server"):
        raise Fatal("cannot perform cluster-reset while server URL is set - remove server from configuration")
    if node.config.on("etcd-s3"):
        raise lacks("S3")
    database = None
    if path := node.config.get("cluster-reset-restore-path"):
        files, database = load(node, path)
    elif os.path.exists(RESET_FLAG):
        raise Fatal(f"Managed etcd cluster membership was previously reset; to reset again, delete {RESET_FLAG}")
    elif not os.path.isdir(f"{ETCD}/member/wal"):
        raise lacks("--cluster-reset without a database or a snapshot")
    else:
        files = credentials.stored()
    credentials.check_stored(node.config, files)
    if path and os.path.isdir(ETCD):
        os.rename(ETCD, f"{ETCD}-old-{time.time_ns()}")
    credentials.install(files)
    credentials.write_tokens(node.config)
    write(credentials.STORED, json.dumps(files))
    backend.restore(node, database)
    write(RESET_FLAG, "")
    log("info", "Managed etcd cluster membership has been reset, restart without --cluster-reset flag now.")
