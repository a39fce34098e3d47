"""Tokens, and the files that all servers of a cluster share: its CA and its passwords."""

import hashlib
import json
import os

from .common import ETCD, SERVER, Fatal, read, write
from .config import Config

CA = f"{SERVER}/tls/server-ca.crt"
PASSWD = "cred/passwd"
# k3s keeps this in etcd, encrypted with the token. Beside the database, it is lost and restored at the same times.
STORED = f"{ETCD}/bootstrap.json"
STORED_SQLITE = f"{SERVER}/db/state.db-bootstrap.json"
# What the running server was started with, for joiners to compare.
CRITICAL = "/run/k3s/critical.json"

# Texts, by their path under DATA/server.
Files = dict[str, str]


def digest(ca: str) -> str:
    return hashlib.sha256(ca.encode()).hexdigest()


def parse(token: str) -> tuple[str, str]:
    """The CA hash, which a bare password lacks, and the password."""
    if not token.startswith("K10"):
        return "", token
    ca_hash, separator, login = token[3:].partition("::")
    password = (login if separator else ca_hash).partition(":")[2]
    if separator and len(ca_hash) not in (0, 64):
        raise Fatal("invalid token CA hash length")
    if not password:
        raise Fatal("invalid token format")
    return ca_hash if separator else "", password


def check_ca(token: str, ca: str) -> None:
    if (wanted := parse(token)[0]) not in ("", digest(ca)):
        raise Fatal(f"token CA hash does not match the Cluster CA certificate hash: {wanted} != {digest(ca)}")


def passwords(passwd: str) -> dict[str, str]:
    return {user: password for password, user, _, _ in (line.rsplit(",", 3) for line in passwd.splitlines())}


def check_stored(config: Config, files: Files) -> None:
    token = config.secret("token") or read(f"{SERVER}/token").strip()
    if not token:
        raise Fatal(f"{SERVER}/token does not exist, please pass --token to complete the restoration")
    if parse(token)[1] != passwords(files[PASSWD])["server"]:
        raise Fatal("bootstrap data already found and encrypted with different token")


def on_disk() -> Files:
    paths = [f"{folder}/{name}" for folder, _, names in os.walk(f"{SERVER}/tls") for name in names]
    return {os.path.relpath(path, SERVER): read(path) for path in paths + [f"{SERVER}/{PASSWD}"]}


def stored() -> Files:
    files: Files = json.loads(read(STORED) or read(STORED_SQLITE))
    return files


def install(files: Files) -> None:
    for path, text in files.items():
        write(f"{SERVER}/{path}", text)


def write_tokens(config: Config) -> None:
    """Every start does this, so a server without `agent-token` lets agents in by the server's password."""
    known = passwords(read(f"{SERVER}/{PASSWD}"))
    server = parse(config.secret("token"))[1] or known.get("server") or os.urandom(16).hex()
    # Only a token for the user "node" is cut to its password. Any other is taken whole.
    agent = config.secret("agent-token") or server
    agent = agent.partition("::node:")[2] or agent
    write(f"{SERVER}/{PASSWD}", f"{agent},node,node,k3s:agent\n{server},server,server,k3s:server\n")
    write(f"{SERVER}/token", f"K10{digest(read(CA))}::server:{server}\n")
    for link in (f"{SERVER}/node-token", f"{SERVER}/agent-token"):
        if os.path.lexists(link):
            os.remove(link)
        os.symlink(f"{SERVER}/token", link)
    if agent != server:
        write(f"{SERVER}/agent-token", f"K10{digest(read(CA))}::node:{agent}\n")


def offer(user: str, password: str) -> str:
    """What this server answers a joiner, as JSON. `user` is "server" or "node"."""
    if passwords(read(f"{SERVER}/{PASSWD}")).get(user) != password:
        return json.dumps({"error": "not authorized"})
    return json.dumps({"critical": json.loads(read(CRITICAL)), "files": stored() if user == "server" else {}})
