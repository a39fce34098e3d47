"""The races' results, as rows beside their targets."""

import re
from collections import Counter
from statistics import median

from floor import seconds
from provisioning import FIRST, VERBS, Race
from simulator import Run
from table import Row, at_least, at_most, figure, network, spread, under

K3S, QFENCE, HUNDRED, THOUSAND = "`k3s`", "`qfence`", "100 VMs", "1,000 VMs"
TITLES = {"pvepipe": "pvepipe", "ansible": "Ansible", "tofu": "OpenTofu"}

# By the work, and the round trip in ms.
FROM_NOTHING_OVER_FLOOR: dict[tuple[str, float], float] = {
    (K3S, 0): 1.05,
    (K3S, 50): 1.12,
    (QFENCE, 0): 1.05,
    (QFENCE, 50): 1.12,
    (HUNDRED, 0): 1.25,
    (HUNDRED, 50): 1.25,
    (THOUSAND, 0): 1.15,
    (THOUSAND, 50): 1.25,
}
IDLE_OVER_FLOOR: dict[tuple[str, float], float] = {(K3S, 50): 2, (QFENCE, 50): 2, (THOUSAND, 0): 2, (THOUSAND, 50): 1.3}
IDLE_LEAD_ON_ANSIBLE: dict[tuple[str, float], float] = {(K3S, 0): 70, (QFENCE, 0): 70}
IDLE_LEAD_ON_TOFU = 10
MOST_CALLS: dict[tuple[str, float], int] = {(K3S, 0): 250}
GROWTH_PER_VM = 1.3
PROCESS_MIB = 64


def heading(race: Race) -> Row:
    return {"Work": race.work, "Network": network(race.rtt_ms)}


def from_nothing(race: Race) -> Row:
    floor = seconds(race.job.floor(race.floor))
    ours, tofu = race.times("pvepipe", FIRST), race.times("tofu", FIRST)
    limit = FROM_NOTHING_OVER_FLOOR.get((race.work, race.rtt_ms))
    return {
        **heading(race),
        "Floor": spread([floor]) if race.is_bounded else "",
        **{title: spread(race.times(name, FIRST)) for name, title in TITLES.items()},
        "Over the floor": at_most(median(ours) / floor, limit) if ours and race.is_bounded else "",
        "Lead on OpenTofu": at_least(median(tofu) / median(ours), 1) if ours and tofu else "",
    }


def idle_floor(race: Race) -> float:
    return seconds(race.floor.nothing_to_do(len(race.job.records)))


def idle_times(race: Race) -> Row:
    return {
        **heading(race),
        "Floor": spread([idle_floor(race)]),
        **{f"`{verb}`": spread(race.times("pvepipe", verb)) for verb in VERBS["pvepipe"]},
        "Ansible": spread(race.times("ansible", "apply")),
        **{f"`tofu {verb}`": spread(race.times("tofu", verb)) for verb in VERBS["tofu"]},
    }


def idle_ratios(race: Race) -> Row:
    """Our slowest verb, against the other contender's quickest."""

    def medians(name: str) -> list[float]:
        return [median(times) for verb in VERBS[name] if (times := race.times(name, verb))]

    def lead(name: str, limit: float | None) -> str:
        return at_least(min(medians(name)) / ours, limit) if medians(name) else ""

    ours, key = max(medians("pvepipe")), (race.work, race.rtt_ms)
    return {
        **heading(race),
        "Over the floor": at_most(ours / idle_floor(race), IDLE_OVER_FLOOR.get(key)),
        "Lead on Ansible": lead("ansible", IDLE_LEAD_ON_ANSIBLE.get(key)),
        "Lead on OpenTofu": lead("tofu", IDLE_LEAD_ON_TOFU),
    }


def calls(runs: list[Run]) -> int:
    return round(median(len(run.requests) for run in runs))


def first_calls(race: Race) -> Row:
    row = heading(race)
    for name, title in TITLES.items():
        limit = MOST_CALLS.get((race.work, race.rtt_ms)) if name == "pvepipe" else None
        row[title] = at_most(calls(runs), limit, "") if (runs := race.runs[name, FIRST]) else ""
    return row


def count(run: Run) -> tuple[int, int, int]:
    """The writes, the most reads of one VM, and the reads of anything else."""
    reads = [re.search(r"/qemu/(\d+)/", request["path"]) for request in run.requests if request["method"] == "GET"]
    by_vm = Counter(read[1] for read in reads if read)
    return len(run.writes), max(by_vm.values(), default=0), len(reads) - by_vm.total()


def idle_calls(races: list[Race]) -> Row:
    """The worst of one job's runs, whatever the verb and the network."""

    def runs(name: str) -> list[Run]:
        return [run for race in races for verb in VERBS[name] for run in race.runs[name, verb]]

    writes, of_a_vm, others = map(max, zip(*map(count, runs("pvepipe"))))
    totals = {title: max(len(run.requests) for run in runs(name)) for name, title in TITLES.items() if runs(name)}
    return {
        "Work": races[0].work,
        "Writes": at_most(writes, 0, ""),
        "Reads of one VM": at_most(of_a_vm, 1, ""),
        "Other reads": figure(others),
        **{f"{title}, in all": figure(total) for title, total in totals.items()},
    }


def memory(race: Race) -> float:
    return max(run.peak_mib for kind in [FIRST, *VERBS["pvepipe"]] for run in race.runs["pvepipe", kind])


def largest_process(what: str, mib: float, limit: int = PROCESS_MIB) -> Row:
    return {"What": f"Largest process, {what}", "Target": under(mib, limit, " MiB")}


def growth(large: Race, small: Race) -> list[Row]:
    def per_vm(race: Race, measure: str) -> float:
        return float(median(getattr(run, measure) for run in race.runs["pvepipe", FIRST]) / len(race.job.records))

    return [
        {
            "What": f"{what} per VM, 1,000 over 100, {network(large.rtt_ms)}",
            "Target": at_most(per_vm(large, measure) / per_vm(small, measure), GROWTH_PER_VM),
        }
        for what, measure in [("Time", "seconds"), ("Bytes", "bytes")]
    ]
