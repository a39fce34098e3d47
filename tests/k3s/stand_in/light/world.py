"""The truth about all hosts, in one locked file.

`clusters` lists every cluster that was ever founded. `running` has each host's k3s, which holds a lock for as long as
it lives, so that a power cut shows at once.
"""

import fcntl
import json
import os
from typing import Any

from ..common import read, write

FOLDER = "/var/lib/stand-in"
HOST = os.uname().nodename
Json = dict[str, Any]


def stamp(folder: str = FOLDER) -> tuple[int, int]:
    status = os.stat(f"{folder}/world.json")
    return status.st_ino, status.st_mtime_ns


class World:
    """Use it in a `with`, which locks, and saves any change."""

    def __init__(self, folder: str = FOLDER) -> None:
        self.folder = folder

    def __enter__(self) -> "World":
        os.makedirs(self.folder, exist_ok=True)
        self.lock = os.open(f"{self.folder}/lock", os.O_RDWR | os.O_CREAT)
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        self.text = read(f"{self.folder}/world.json")
        self.all: Json = json.loads(self.text or '{"clusters": [], "running": {}, "faults": []}')
        self.clusters: list[Json] = self.all["clusters"]
        self.running: dict[str, Json] = {host: k3s for host, k3s in self.all["running"].items() if self.lives(host)}
        self.all["running"] = self.running
        # A voter comes back or is removed only in a `with`, so counting here misses no peak.
        for cluster in self.clusters:
            cluster["most_down"] = max(cluster["most_down"], self.down(self.voters(cluster)))
        return self

    def __exit__(self, *_: object) -> None:
        if (text := json.dumps(self.all)) != self.text:
            write(f"{self.folder}/world.json", text)
        self.stamp = stamp(self.folder)
        os.close(self.lock)

    def lives(self, host: str) -> bool:
        with open(f"{self.folder}/{host}.alive", "a", encoding="utf-8") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def run(self, k3s: Json) -> None:
        """Enters this process as the host's k3s."""
        fcntl.flock(os.open(f"{self.folder}/{HOST}.alive", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)
        self.running[HOST] = {"member": None, "serving": False, "kubelet": None} | k3s

    def has(self, fault: str) -> bool:
        return [HOST, fault] in self.all["faults"]

    def up(self, member: Json) -> bool:
        return any(k3s["member"] == member["name"] for k3s in self.running.values())

    def down(self, members: list[Json]) -> int:
        return sum(not self.up(member) for member in members)

    def voters(self, cluster: Json) -> list[Json]:
        return [member for member in cluster["members"] if not member["learner"]]

    def quorum(self, cluster: Json, without: Json | None = None) -> bool:
        voters = [member for member in self.voters(cluster) if member is not without]
        return cluster["datastore"] == "sqlite" or self.down(voters) * 2 < len(voters)

    def answers(self, k3s: Json) -> bool:
        return bool(k3s["serving"]) and self.quorum(self.clusters[k3s["cluster"]])

    def kubelet_up(self, cluster: Json, name: str) -> bool:
        return any(k3s["kubelet"] == name and k3s["cluster"] == cluster["id"] for k3s in self.running.values())
