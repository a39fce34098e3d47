"""Times pvepipe, Ansible and OpenTofu against pve-sim, and compares them with the floor. README.md has the method."""

import argparse
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import adoption
import jobs
import local
import roll
import size
import targets
from floor import Floor, seconds
from provisioning import VERBS, Race
from simulator import Lab
from table import show
from with_tofu import Tofu

WORKS = {"k3s": targets.K3S, "qfence": targets.QFENCE, "100": targets.HUNDRED, "1000": targets.THOUSAND}
ROWS = ["k3s", "qfence", "100", "unbounded", "1000", "roll", "size", "offline", "upload", "adoption"]
# How often each contender does each job, unless the options say otherwise.
REPEATS = {
    "k3s": {"pvepipe": 3, "ansible": 3, "tofu": 3},
    "qfence": {"pvepipe": 3, "ansible": 3, "tofu": 3},
    "100": {"pvepipe": 3, "tofu": 1},
    "unbounded": {"pvepipe": 1, "tofu": 1},
    "1000": {"pvepipe": 1},
}


def some_of(known: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{', '.join(sorted(unknown))} is not among {', '.join(known)}")
        return text.split(",")

    return parse


def program(text: str) -> Path:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is no program")
    return Path(found).absolute()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    add = parser.add_argument
    add("--rows", type=some_of(ROWS), help=f"some of {','.join(ROWS)}")
    add("--contenders", type=some_of(list(VERBS)), help=f"some of {','.join(VERBS)}; by default each row picks")
    add("--provider", type=program, metavar="PATH", help="a build of bpg/proxmox; without it OpenTofu is left out")
    add("--tofu", type=program, metavar="PATH", help="by default the tofu on PATH")
    add("--rtt-ms", type=float, nargs="+", default=[0, 50], metavar="MS", help="round-trip times; by default 0 and 50")
    add("--repeats", type=int, metavar="N", help="by default 3, and fewer for the slowest runs")
    add("--chains", action="store_true", help="print each floor's chain, and run nothing")
    add("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave the request logs there")
    add("--tools", type=Path, required=True, metavar="DIR", help="the programs to time, in place of a release build")
    options = parser.parse_args()
    if (options.repeats is not None and options.repeats < 1) or min(options.rtt_ms) < 0:
        parser.error("--repeats must be above 0, and --rtt-ms at least 0")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists: name a new folder")
    if options.provider:
        if not (tofu := options.tofu or shutil.which("tofu")):
            parser.error("--provider needs OpenTofu: put tofu on PATH, or give --tofu")
        options.tofu = Tofu(Path(tofu).absolute(), options.provider)
    elif options.tofu or "tofu" in (options.contenders or []) or "adoption" in (options.rows or []):
        parser.error("OpenTofu needs the bpg provider: give --provider")
    options.rows = options.rows or [row for row in ROWS if options.tofu or row not in ["unbounded", "adoption"]]
    return options


def make_job(lab: Lab, row: str) -> jobs.Job:
    fleets = {"100": (100, 4, 0), "unbounded": (100, 4, 0), "1000": (1000, 16, 5000)}
    return jobs.fleet(lab, *fleets[row]) if row in fleets else jobs.flow(lab, row)


def print_chains(lab: Lab, rows: list[str], floors: list[Floor]) -> None:
    for row in (row for row in WORKS if row in rows):
        for floor in floors:
            chain = make_job(lab, row).floor(floor)
            print(f"{row}, at {floor.rtt * 1000:g} ms: {seconds(chain):.3f} s")
            print("".join(f"  {time:7.3f}  {step}\n" for step, time in chain))


def run_races(lab: Lab, options: argparse.Namespace, floors: list[Floor]) -> list[Race]:
    races = []
    for row in (row for row in REPEATS if row in options.rows):
        names = [name for name in options.contenders or REPEATS[row] if name != "tofu" or options.tofu]
        repeats = {name: options.repeats or REPEATS[row].get(name, 1) for name in names}
        for floor in floors:
            work = WORKS.get(row, "100, unbounded")
            races.append(race := Race(work, make_job(lab, row), floor, options.tofu, is_bounded=row in WORKS))
            race.run(lab, repeats)
    return races


def measure(lab: Lab, options: argparse.Namespace, floors: list[Floor]) -> None:
    """Each table is printed as soon as it is known, so that a later failure does not lose it."""
    rows, repeats = options.rows, options.repeats or 3
    races = run_races(lab, options, floors)
    bounded = [race for race in races if race.is_bounded]
    ours = [race for race in bounded if race.times("pvepipe", "plan")]
    by_work = {race.work: [other for other in ours if other.work == race.work] for race in ours}
    show("From nothing", [targets.from_nothing(race) for race in races])
    show("Nothing to do", [targets.idle_times(race) for race in bounded])
    show("Nothing to do: our slowest verb against the others' quickest", [targets.idle_ratios(race) for race in ours])
    show("Calls from nothing", [targets.first_calls(race) for race in bounded])
    show("Calls with nothing to do", [targets.idle_calls(group) for group in by_work.values()])

    sizes = [size.installed(lab)] if "size" in rows else []
    sizes += [targets.largest_process(work, max(map(targets.memory, group))) for work, group in by_work.items()]
    if "roll" in rows:
        rolls, peak = roll.measure(lab, options.repeats or 2)
        show(f"A roll with `-health '{roll.HEALTH}'`, at time scale {roll.TIME_SCALE}", rolls)
        sizes.append(targets.largest_process("a roll", peak))
    alone = local.offline(lab, repeats) if "offline" in rows else []
    if "upload" in rows:
        uploads = [local.upload(lab, rtt_ms, repeats) for rtt_ms in options.rtt_ms]
        alone += [row for row, _ in uploads]
        sizes.append(targets.largest_process("the upload", max(peak for _, peak in uploads), 32))
    for large, small in zip(by_work.get(targets.THOUSAND, []), by_work.get(targets.HUNDRED, [])):
        sizes += targets.growth(large, small)
    show("Size, memory and growth", sizes)
    show("Offline and upload", alone)
    if "adoption" in rows:
        show("Adopting what the provider made", adoption.check(lab, options.tofu))


def main() -> None:
    options = parse_options()
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory(prefix="pvepipe-bench-") as folder:
        lab = Lab(Path(folder).resolve(), options.tools)
        table = json.loads(lab.output([lab.simulator, "--print-latency"]))
        floors = [Floor(table, rtt_ms / 1000) for rtt_ms in options.rtt_ms]
        if options.chains:
            return print_chains(lab, options.rows, floors)
        before = os.getloadavg()[0]
        measure(lab, options, floors)
    print("The server is simulated. Each job's runs all left the same VMs.")
    print("A time is a median, with the farthest run's distance from it. A target is in brackets.")
    print(f"{os.cpu_count()} cores; load average {before:.2f} before, {os.getloadavg()[1]:.2f} in the last 5 minutes.")


if __name__ == "__main__":
    main()
