"""`k3s kubectl`: the real one, but for /db/info and the names of the versions."""

import json
import os
import subprocess
import sys

from ..common import KUBECONFIG, Fatal
from . import PLAYERS, PROGRAMS


def db_info() -> int:
    from . import etcd

    try:
        print(json.dumps({"members": etcd.members()}, separators=(",", ":")))
    except Fatal as failure:
        print(f"Error from server (InternalError): failed to get etcd MemberList: {failure}", file=sys.stderr)
        return 1
    return 0


def main(args: list[str]) -> int:
    if os.path.exists(KUBECONFIG):
        os.environ.setdefault("KUBECONFIG", KUBECONFIG)
        if "get --raw /db/info " in " ".join([*args, ""]).replace("=", " "):
            return db_info()
    # The later kubectl is within one minor version of both servers.
    with subprocess.Popen([f"{PROGRAMS}/{max(PLAYERS.values())}/kubectl", *args], stdout=subprocess.PIPE) as kubectl:
        for line in kubectl.stdout or []:
            for name, player in PLAYERS.items():
                line = line.replace(f"v{player}".encode(), name.encode())
            sys.stdout.buffer.write(line)
    return kubectl.returncode
