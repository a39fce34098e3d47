"""The floor: the longest chain of the calls and tasks that a job needs when it is done safely.

Every duration is from `pve-sim --print-latency`, and none is from a run. The client is ideal: it takes no time of its
own, connects once, polls at the very moment that a task ends, and does side by side whatever can be.

Safely means: the cluster is searched before anything is made, a config write follows a read that gives its digest,
a root disk is imported after the VM has its name and mark, and the mark is written before and after a first start.
"""

import math
from dataclasses import dataclass
from typing import Any

Chain = list[tuple[str, float]]

# pvepipe's default bounds, which the floor keeps too.
TASKS_PER_NODE = 4
CALLS_AT_ONCE = 8


def seconds(chain: Chain) -> float:
    return sum(time for _, time in chain)


@dataclass
class Floor:
    table: dict[str, Any]
    rtt: float

    def cost(self, name: str) -> float:
        entry = self.table["latency"][name]
        return float(entry["secs"] + entry["nanos"] / 1e9)

    def copy(self, rate: str) -> float:
        return float(self.table["image_data_bytes"] / 2**20 / self.table["latency"][rate])

    def read(self, what: str) -> Chain:
        return [(f"read {what}", self.rtt + self.cost("read"))]

    def write(self, what: str) -> Chain:
        return self.read("the digest") + [(f"write {what}", self.rtt + self.cost("write"))]

    def task(self, name: str, work: float) -> Chain:
        """The call that forks it, its work, and a poll that is already on its way."""
        return [(name, self.rtt + self.cost("fork") + work + self.cost("read"))]

    def look(self, other_vms: int = 0) -> Chain:
        """The second read is many at once: each node's VMs, storages, files and bridges, and the template."""
        chain = [("connect", 2 * self.rtt)] + self.read("the cluster's list") + self.read("the nodes")
        rounds = math.ceil(other_vms / CALLS_AT_ONCE)
        return chain + ([("read the other VMs' addresses", rounds * seconds(self.read("")))] if rounds else [])

    def grow_and_start(self) -> Chain:
        """The seed's upload and the search for twins run beside the longer steps, and so are not in the chain."""
        return (
            self.read("the digest")
            + self.task("resize", self.cost("resize"))
            + self.write("settings, seed and mark")
            + self.task("start", self.cost("start"))
            + self.write("the mark")
        )

    def clone(self) -> Chain:
        return self.task("clone", self.cost("clone") + self.copy("copy_rate"))

    def k3s(self) -> Chain:
        """The three VMs are created during the download, and go on side by side."""
        download = self.task("download", self.cost("file_task") + self.copy("download_rate"))
        create = self.task("create", self.cost("create")) + self.read("the digest")
        importing = self.task("import", self.cost("configure") + self.copy("copy_rate"))
        return self.look() + max(download, create, key=seconds) + importing + self.grow_and_start()

    def qfence(self) -> Chain:
        migrate = self.task("migrate", self.cost("migrate") + self.copy("network_rate"))
        return self.look() + self.clone() + migrate + self.grow_and_start()

    def fleet(self, vms: int, nodes: int, strangers: int) -> Chain:
        """A node runs so many clones at once, and as many starts. The last VM waits for the slower of the two."""
        waves = math.ceil(math.ceil(vms / nodes) / TASKS_PER_NODE)
        wave = max(seconds(self.clone()), seconds(self.task("start", self.cost("start"))))
        queue = [(f"wait for {waves - 1} earlier waves", (waves - 1) * wave)]
        return self.look(strangers) + queue + self.clone() + self.grow_and_start()

    def nothing_to_do(self, vms: int) -> Chain:
        """Each VM's config is read once, the first few beside the nodes' lists."""
        rounds = math.ceil(vms / CALLS_AT_ONCE) - 1
        return self.look() + ([("read the other configs", rounds * seconds(self.read("")))] if rounds else [])
