"""Races the contenders: each makes a job's VMs on a cluster of its own, and then finds nothing to do."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import with_ansible
import with_tofu
from floor import TASKS_PER_NODE, Floor
from jobs import Job
from same_vms import left_in, require_same
from simulator import Cluster, Json, Lab, Run
from table import network
from with_tofu import Tofu

# What is timed: the run that makes the VMs, and then each verb with nothing to do.
FIRST = "first"
VERBS = {"pvepipe": ["plan", "apply", "status"], "ansible": ["apply"], "tofu": ["plan", "apply"]}


@dataclass
class Race:
    work: str
    job: Job
    floor: Floor
    tofu: Tofu | None
    # False lets every contender work on all VMs at once. Such a race has no floor, and ends when the VMs are made.
    is_bounded: bool = True
    # By contender, and by FIRST or the verb.
    runs: dict[tuple[str, str], list[Run]] = field(default_factory=lambda: defaultdict(list))

    @property
    def rtt_ms(self) -> float:
        return round(self.floor.rtt * 1000, 6)

    def times(self, name: str, kind: str) -> list[float]:
        return [run.seconds for run in self.runs[name, kind]]

    def run(self, lab: Lab, repeats: dict[str, int]) -> None:
        """The contenders take turns, so that a busy moment does not fall on one of them alone."""
        first: Json = {}
        for turn in range(max(repeats.values())):
            for name in (name for name in repeats if turn < repeats[name]):
                with lab.cluster(self.job.cluster, self.rtt_ms) as cluster:
                    for kind, run in self.turn(name, cluster):
                        self.runs[name, kind].append(run)
                left = left_in(cluster, self.job)
                require_same(first := first or left, left, name)
                made, what = self.runs[name, FIRST][-1], f"{name}, {self.work}, {network(self.rtt_ms)}"
                log = cluster.folder.name + "/log"
                print(f"bench: {what}: {made.seconds:.2f} s, {len(made.requests)} calls ({log})", file=sys.stderr)

    def turn(self, name: str, cluster: Cluster) -> Iterator[tuple[str, Run]]:
        return {"pvepipe": self.pvepipe, "ansible": self.ansible, "tofu": self.opentofu}[name](cluster)

    def again(self, name: str) -> list[str]:
        """Three VMs take so little time that one run of each verb would mostly measure chance."""
        return VERBS[name] * (3 if len(self.job.records) <= 3 else 1) if self.is_bounded else []

    def pvepipe(self, cluster: Cluster) -> Iterator[tuple[str, Run]]:
        env = {} if self.is_bounded else {"PVEPIPE_TASKS_PER_NODE": str(len(self.job.records) // self.job.nodes)}
        yield FIRST, cluster.time(self.job.command("apply"), env=env)
        for verb in self.again("pvepipe"):
            yield verb, cluster.time(self.job.command(verb))

    def ansible(self, cluster: Cluster) -> Iterator[tuple[str, Run]]:
        yield FIRST, with_ansible.play(cluster, self.job)
        yield "apply", with_ansible.play(cluster, self.job)

    def opentofu(self, cluster: Cluster) -> Iterator[tuple[str, Run]]:
        assert self.tofu
        workspace = with_tofu.workspace(self.tofu, cluster, self.job)
        # As many VMs as pvepipe may be cloning and starting at once.
        width = 2 * TASKS_PER_NODE * self.job.nodes if self.is_bounded else len(self.job.records)
        options = {"plan": "-detailed-exitcode", "apply": "-auto-approve"}
        yield FIRST, workspace.run("apply", options["apply"], f"-parallelism={width}")
        # A plan that finds a change exits 2, which stops the benchmark.
        for verb in self.again("tofu"):
            yield verb, workspace.run(verb, options[verb], f"-parallelism={width}")
