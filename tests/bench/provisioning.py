"""The rows that make VMs, and then find nothing to do."""

import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import median

import contenders
from floor import Floor, seconds
from jobs import Job
from same_vms import left_in, require_same
from simulator import Json, Lab, Run
from table import Line, at_most, spread, under, verdict


@dataclass
class Race:
    job: Job
    floor: Floor
    runs: dict[str, list[Run]]

    def times(self, kind: str) -> list[float]:
        return [run.seconds for run in self.runs[kind]]

    def line(self, work: str, floor: float, ours: str, theirs: str) -> Line:
        network = f"{self.floor.rtt * 1000:g} ms" if self.floor.rtt else "LAN"
        return Line(work, network, spread([floor]), spread(self.times(ours)), spread(self.times(theirs)))

    def lead(self, floor: float, ours: str, theirs: str, least: int) -> list[str]:
        if not (self.runs[ours] and self.runs[theirs]):
            return []
        ratio, best = median(self.times(theirs)) / median(self.times(ours)), median(self.times(theirs)) / floor
        beyond = f"; the floor is {best:.1f}x" if best < least else ""
        return [verdict(f"{ratio:.1f}x faster than Ansible (at least {least}{beyond})", ratio >= least)]

    def from_nothing(self, work: str, limit: float | None, lead: int | None = None) -> Line:
        floor = seconds(self.job.floor(self.floor))
        line = self.line(work, floor, "first", "ansible first")
        if self.runs["first"] and limit:
            line.verdicts.append(at_most("the floor", median(self.times("first")) / floor, limit))
        if lead:
            line.verdicts += self.lead(floor, "first", "ansible first", lead)
        return line

    def nothing_to_do(self, work: str, verb: str) -> Line:
        floor = seconds(self.floor.nothing_to_do(len(self.job.records)))
        line = self.line(work, floor, verb, "ansible again")
        if self.runs[verb]:
            writes, of_a_vm, others = map(max, zip(*map(count, self.runs[verb])))
            finding = f"{writes} writes, {of_a_vm} read a VM, {others} other reads"
            is_met = writes == 0 and of_a_vm <= 1 and others <= 2 + 2 * self.job.nodes
            line.verdicts = [verdict(finding, is_met), *self.lead(floor, verb, "ansible again", 30)]
        return line

    def scaled_from(self, work: str, small: "Race") -> Line:
        def per_vm(race: Race, measure: str) -> float:
            return float(median(getattr(run, measure) for run in race.runs["first"]) / len(race.job.records))

        line = self.from_nothing(work, None)
        if self.runs["first"]:
            time, size = per_vm(self, "seconds"), per_vm(self, "bytes")
            peak = max(run.peak_mib for kind in ["first", "plan", "apply"] for run in self.runs[kind])
            line.verdicts = [
                at_most(f"the time per VM, at {time * 1000:.0f} ms", time / per_vm(small, "seconds"), 1.3),
                at_most(f"the bytes per VM, at {size / 1024:.1f} KiB", size / per_vm(small, "bytes"), 1.3),
                under("largest process", peak, 64, "MiB"),
            ]
        return line


def count(run: Run) -> tuple[int, int, int]:
    """The writes, the most reads of one VM, and the reads of anything else."""
    reads = [re.search(r"/qemu/(\d+)/", request["path"]) for request in run.requests if request["method"] == "GET"]
    by_vm = Counter(read[1] for read in reads if read)
    return len(run.requests) - len(reads), max(by_vm.values(), default=0), len(reads) - by_vm.total()


def race(lab: Lab, job: Job, floor: Floor, names: list[str], repeats: int) -> Race:
    """The contenders take turns, so that a busy moment does not fall on one of them alone."""
    runs: dict[str, list[Run]] = defaultdict(list)
    first: Json = {}
    for _ in range(repeats):
        for name in names:
            with lab.cluster(job.cluster, floor.rtt * 1000) as cluster:
                if name == "pvepipe":
                    runs["first"].append(made := contenders.pvepipe(cluster, job, "apply"))
                    for verb in ["plan", "apply"]:
                        runs[verb].append(contenders.pvepipe(cluster, job, verb))
                else:
                    runs["ansible first"].append(made := contenders.ansible(cluster, job))
                    runs["ansible again"].append(contenders.ansible(cluster, job))
            left = left_in(cluster.folder, job)
            require_same(first := first or left, left, name)
            what = f"{name}, {job.flow}, {len(job.records)} VMs, {floor.rtt * 1000:g} ms"
            log = cluster.folder.name + "/log"
            print(f"bench: {what}: {made.seconds:.2f} s, {len(made.requests)} calls ({log})", file=sys.stderr)
    return Race(job, floor, runs)
