"""What a server answers to those who join. k3s shares the API's port for this; here it has a port of its own."""

import base64
import hashlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .. import credentials
from ..common import Fatal, read
from . import etcd, tls

PORT = 9345
SECRETS = "/api/v1/namespaces/kube-system/secrets"
SUFFIX = ".node-password.k3s"


def claim(name: str, password: str) -> None:
    """The first password that is given for a name is the only one, for as long as its secret lasts."""
    data = {"hash": base64.b64encode(hashlib.sha256(password.encode()).hexdigest().encode()).decode()}
    try:
        secret = tls.api("GET", f"{SECRETS}/{name}{SUFFIX}")
    except tls.Refused as refusal:
        if refusal.status != 404:
            raise
        new = {"metadata": {"name": name + SUFFIX}, "type": "k3s.cattle.io/node-password", "immutable": True}
        secret = tls.api("POST", SECRETS, new | {"data": data})
    if secret["data"] != data:
        raise tls.Refused(403, f"Node password rejected, duplicate hostname: hash does not match for node '{name}'")


def kubelet_pem(name: str, address: str) -> str:
    return tls.issue(f"/O=system:nodes/CN=system:node:{name}", name, address)


def answer(path: str, asked: dict[str, str]) -> object:
    if path == "/cacerts":
        return read(tls.CA)
    offer = credentials.offer("server" if path == "/db/info" else asked["user"], asked["password"])
    if path == "/offer":
        return offer
    if "error" in json.loads(offer):
        raise tls.Refused(401, "not authorized")
    if path == "/db/info":
        return etcd.members()
    claim(asked["name"], asked["node-password"])
    return kubelet_pem(asked["name"], asked["address"])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, text = 200, json.dumps(answer(self.path, asked))
        except Fatal as refusal:
            status, text = 503, str(refusal)
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def start() -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls.SERVING)
    server = ThreadingHTTPServer(("", PORT), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
