"""What the front asks of a backend.

A backend is a package beside this file. Its module `backend` has a class `Backend`, made without arguments, and its
module `kubectl` has `main(args: list[str]) -> int`. Refusals are raised as `Fatal`.
"""

from typing import Literal, Protocol

from .node import Node

Start = Literal["resume", "join", "found", "sqlite"]


class Backend(Protocol):
    def make_ca(self) -> None:
        """Fills DATA/server/tls with what all servers share, server-ca.crt included. It must all be text."""

    def ca_of(self, node: Node, url: str) -> str:
        """The server-ca.crt of the server at `url`."""

    def offer_of(self, node: Node, url: str, user: str, password: str) -> str:
        """That server's answer, which is its `credentials.offer(user, password)`."""

    def serve(self, node: Node, start: Start) -> None:
        """Runs a server, whose credentials are on disk, and calls `node.ready()`.

        It creates ETCD/member/wal. It returns only when its member turns out to have been removed.
        """

    def work(self, node: Node) -> None:
        """Runs an agent, whose token was accepted, and calls `node.ready()`."""

    def snapshot(self) -> bytes:
        """The database of the server that runs on this host."""

    def restore(self, node: Node, database: bytes | None) -> None:
        """Leaves in ETCD a cluster of one, `node.member()`: from a snapshot, or else from what is there.

        With a snapshot, the old ETCD has been set aside already.
        """
