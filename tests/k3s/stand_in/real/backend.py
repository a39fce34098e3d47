"""The order in which a server and an agent start."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from typing import Any

from .. import credentials
from ..common import KUBECONFIG, Fatal, lacks, log, read, write
from ..interface import Start
from ..node import Node
from . import PLAYERS, balancer, controllers, etcd, kubernetes, supervisor, tls
from .children import Children, Removed


def ask(url: str, ca: str, path: str, body: dict[str, str]) -> Any:
    """Asks the supervisor at `url`, or else another that an agent knows of."""
    if not url.rstrip("/").endswith(":6443"):
        raise lacks("a server on another port than 6443")
    failures = []
    for host in balancer.hosts(url):
        try:
            return tls.call(tls.client(ca), f"{host}:{supervisor.PORT}", "POST", path, body)
        except Fatal as failure:
            failures.append(failure)
    raise failures[0]


def ask_with_token(node: Node, path: str, body: dict[str, str]) -> Any:
    password = credentials.parse(node.config.secret("token"))[1]
    return ask(node.config.get("server"), read(tls.CA), path, body | {"password": password})


@contextlib.contextmanager
def running(node: Node) -> Iterator[Children]:
    log("info", f"This stand-in runs Kubernetes {PLAYERS.get(node.version)} under the name {node.version}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    children = Children()
    try:
        yield children
    finally:
        children.stop()


@contextlib.contextmanager
def logged() -> Iterator[None]:
    try:
        yield
    except Fatal as failure:
        log("warning", str(failure)[:300])


class Backend:
    ca = ""

    def make_ca(self) -> None:
        tls.make_ca()

    def ca_of(self, node: Node, url: str) -> str:
        self.ca = str(ask(url, "", "/cacerts", {}))
        return self.ca

    def offer_of(self, node: Node, url: str, user: str, password: str) -> str:
        return str(ask(url, self.ca, "/offer", {"user": user, "password": password}))

    def serve(self, node: Node, start: Start) -> None:
        if start == "sqlite":
            raise lacks("SQLite")
        write(tls.SERVING, tls.issue("/O=k3s/CN=k3s", *kubernetes.serving_names(node)))
        write(tls.ADMIN, tls.issue("/O=system:masters/CN=system:admin"))
        write(tls.KUBELET, supervisor.kubelet_pem(node.name, node.address))
        write(KUBECONFIG, tls.kubeconfig(6443, tls.ADMIN))
        peers = etcd.join(node, ask_with_token(node, "/db/info", {})) if start == "join" else []
        with contextlib.suppress(Removed), running(node) as children:
            children.start("etcd", etcd.command(node, peers))
            # A learner lists no members, so this also waits for the promotion.
            children.wait("etcd", etcd.members)
            kubernetes.start_api(node, children)
            children.wait("the API", lambda: tls.api("GET", "/readyz"))
            supervisor.start()
            node.ready()
            kubernetes.start_controllers(node, children)
            # A server vouches for itself, so another password in its secret only earns it a warning.
            with logged():
                supervisor.claim(node.name, node.password())
            kubernetes.start_kubelet(node, children, 6443)
            applied: dict[str, int] = {}
            for tick in children.ticks(3):
                with logged():
                    controllers.lead()
                if tick % 5 == 0:
                    controllers.deploy(kubernetes.program(node, "kubectl"), applied)

    def work(self, node: Node) -> None:
        url = node.config.get("server")
        asked = {"user": "node", "name": node.name, "address": node.address, "node-password": node.password()}
        with running(node) as children:
            write(tls.KUBELET, children.wait("a certificate", lambda: ask_with_token(node, "/kubelet", asked)))
            balancer.start(url)
            kubernetes.start_kubelet(node, children, balancer.PORT)
            node.ready()
            for _ in children.ticks(5):
                with logged():
                    balancer.learn(url)

    def snapshot(self) -> bytes:
        return etcd.snapshot()

    def restore(self, node: Node, database: bytes | None) -> None:
        if database is None:
            raise lacks("--cluster-reset without a snapshot")
        etcd.restore(node, database)
