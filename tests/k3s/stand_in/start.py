"""`k3s server` and `k3s agent`, up to where a backend takes over."""

import json
import os
import time

from . import credentials
from .common import DATA, ETCD, SERVER, Fatal, log, read, write
from .config import Config
from .interface import Backend, Start
from .node import Node

AGENT_CA = f"{DATA}/agent/server-ca.crt"
RESET_FLAG = f"{SERVER}/db/reset-flag"


def decide(config: Config) -> Start:
    if os.path.isdir(f"{ETCD}/member/wal"):
        return "resume"
    if config.get("server") and config.secret("token"):
        return "join"
    if config.get("server") and config.on("cluster-init"):
        raise Fatal("K3S_TOKEN is required to join a cluster")
    return "found" if config.on("cluster-init") else "sqlite"


def introduce(node: Node, backend: Backend, user: str) -> tuple[str, credentials.Files]:
    """Checks the server's CA before it sends the password. Returns the CA, and the shared files if it is a server."""
    url, token = node.config.get("server"), node.config.secret("token")
    if not url.startswith("https://"):
        raise Fatal(f"only https:// URLs are supported, invalid scheme: {url}")
    ca = backend.ca_of(node, url)
    credentials.check_ca(token, ca)
    offer = json.loads(backend.offer_of(node, url, user, credentials.parse(token)[1]))
    if "error" in offer:
        raise Fatal(f"failed to retrieve configuration from server: {offer['error']}")
    keys = [key for key, value in node.config.critical().items() if offer["critical"][key] != value]
    if user == "server" and keys:
        for key in keys:
            log("warning", f"critical configuration mismatched: {key}")
        raise Fatal("critical configuration value mismatch between servers")
    return ca, offer["files"]


def reconcile(config: Config) -> None:
    files = credentials.stored()
    credentials.check_stored(config, files)
    if newer := [f"{SERVER}/{path}" for path, text in files.items() if read(f"{SERVER}/{path}") not in ("", text)]:
        raise Fatal(f"{', '.join(newer)} newer than datastore and could cause a cluster outage")
    credentials.install(files)


def server(node: Node, backend: Backend) -> None:
    config = node.config
    if os.path.exists(RESET_FLAG):
        os.remove(RESET_FLAG)
    if os.path.exists(f"{ETCD}/tombstone"):
        log("info", "tombstone file has been detected, removing data dir to rejoin the cluster")
        os.rename(ETCD, f"{ETCD}-backup-{time.time_ns()}")
    start = decide(config)
    if start == "resume":
        reconcile(config)
    elif start == "join":
        credentials.install(introduce(node, backend, "server")[1])
    else:
        if not read(credentials.CA):
            backend.make_ca()
        credentials.check_ca(config.secret("token"), read(credentials.CA))
    shared = credentials.on_disk()
    credentials.write_tokens(config)
    if start != "resume":
        path = credentials.STORED_SQLITE if start == "sqlite" else credentials.STORED
        write(path, json.dumps(shared if start == "join" else credentials.on_disk()))
    write(credentials.CRITICAL, json.dumps(config.critical()))
    write(AGENT_CA, read(credentials.CA))
    node.password()
    backend.serve(node, start)
    write(f"{ETCD}/tombstone", "")
    raise Fatal("this node has been removed from the cluster please restart k3s to rejoin the cluster")


def agent(node: Node, backend: Backend) -> None:
    for key, value in (("token", node.config.secret("token")), ("server", node.config.get("server"))):
        if not value:
            raise Fatal(f"--{key} is required")
    said = ""
    # An agent that is refused keeps running and asking, so its unit stays `activating`.
    for attempt in range(7200):
        try:
            write(AGENT_CA, introduce(node, backend, "node")[0])
        except Fatal as refusal:
            if said != (said := str(refusal)):
                log("error", f"Failed to validate connection to cluster at {node.config.get('server')}: {said}")
            time.sleep(0.1 if attempt < 50 else 0.5)
        else:
            node.password()
            return backend.work(node)
    raise Fatal(said)
