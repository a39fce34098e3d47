"""An agent's way to whichever server answers, so that it outlives the one that it joined."""

import contextlib
import json
import socket
import socketserver
import threading

from ..common import DATA, read, write
from . import tls

PORT = 6444
KNOWN = f"{DATA}/agent/etc/k3s-agent-load-balancer.json"


def hosts(url: str) -> list[str]:
    """Servers that were learnt under another `server` are forgotten."""
    known = json.loads(read(KNOWN) or "{}")
    learnt = known["ServerAddresses"] if known.get("ServerURL") == url else []
    return list(dict.fromkeys(address.partition(":")[0] for address in [url.removeprefix("https://"), *learnt]))


def learn(url: str) -> None:
    path = "/api/v1/namespaces/default/endpoints/kubernetes"
    endpoints = tls.call(tls.client(read(tls.CA), tls.KUBELET), f"127.0.0.1:{PORT}", "GET", path)
    if found := [f"{address['ip']}:6443" for subset in endpoints.get("subsets", []) for address in subset["addresses"]]:
        write(KNOWN, json.dumps({"ServerURL": url, "ServerAddresses": found}))


def copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def start(url: str) -> None:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            for host in hosts(url):
                with contextlib.suppress(OSError), socket.create_connection((host, 6443), 2) as server:
                    server.settimeout(None)
                    threading.Thread(target=copy, args=(server, self.request), daemon=True).start()
                    return copy(self.request, server)

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    threading.Thread(target=Server(("127.0.0.1", PORT), Handler).serve_forever, daemon=True).start()
