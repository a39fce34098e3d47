"""Times pvepipe and Ansible against pve-sim, and compares them with the floor. docs/performance.md has the method."""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import jobs
import local
from floor import Floor, seconds
from provisioning import Race, race
from simulator import Lab
from table import Line, show

ROWS = ["k3s", "qfence", "100", "1000", "offline", "upload"]
CONTENDERS = ["pvepipe", "ansible"]


def some_of(known: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{', '.join(sorted(unknown))} is not among {', '.join(known)}")
        return text.split(",")

    return parse


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    add = parser.add_argument
    add("--rows", type=some_of(ROWS), default=ROWS, help=f"some of {','.join(ROWS)}; 1000 also runs 100")
    add("--contenders", type=some_of(CONTENDERS), help="pvepipe, ansible or both; by default Ansible makes only 3 VMs")
    add("--rtt-ms", type=float, nargs="+", default=[0, 50], metavar="MS", help="round-trip times; by default 0 and 50")
    add("--repeats", type=int, metavar="N", help="by default 3, and 1 for 1,000 VMs over a slow network")
    add("--chains", action="store_true", help="print each floor's chain, and run nothing")
    add("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave the request logs there")
    add("--tools", type=Path, required=True, metavar="DIR", help="the programs to time, in place of a release build")
    options = parser.parse_args()
    if (options.repeats is not None and options.repeats < 1) or min(options.rtt_ms) < 0:
        parser.error("--repeats must be above 0, and --rtt-ms at least 0")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists: name a new folder")
    return options


def make_job(lab: Lab, row: str) -> jobs.Job:
    fleets = {"100": (100, 4, 0), "1000": (1000, 16, 5000)}
    return jobs.fleet(lab, *fleets[row]) if row in fleets else jobs.flow(lab, row)


def print_chains(lab: Lab, rows: list[str], floors: list[Floor]) -> None:
    for row in (row for row in ROWS[:4] if row in rows):
        for floor in floors:
            chain = make_job(lab, row).floor(floor)
            print(f"{row}, at {floor.rtt * 1000:g} ms: {seconds(chain):.3f} s")
            print("".join(f"  {time:7.3f}  {step}\n" for step, time in chain))


def measure(lab: Lab, options: argparse.Namespace, floors: list[Floor]) -> list[Line]:
    rows, repeats = options.rows + ["100"] * ("1000" in options.rows), options.repeats or 3

    def races(row: str, usual: list[str]) -> list[Race]:
        def times(floor: Floor) -> int:
            return 1 if row == "1000" and floor.rtt and not options.repeats else repeats

        names = options.contenders or usual
        return [race(lab, make_job(lab, row), floor, names, times(floor)) for floor in floors if row in rows]

    flows = races("k3s", CONTENDERS) + races("qfence", CONTENDERS)
    hundreds, thousands = races("100", ["pvepipe"]), races("1000", ["pvepipe"])
    lines = [each.from_nothing(f"`{each.job.flow} apply`, from nothing", 1.15, lead=4) for each in flows]
    for verb in ["plan", "apply"]:
        lines += [each.nothing_to_do(f"`{each.job.flow} {verb}`, nothing to do", verb) for each in flows]
    lines += [each.from_nothing("100 VMs on 4 nodes", 1.25) for each in hundreds]
    lines += [each.scaled_from("1,000 VMs on 16 nodes", small) for each, small in zip(thousands, hundreds)]
    lines += [each.nothing_to_do("1,000 VMs, nothing to do", "apply") for each in thousands]
    if "offline" in rows:
        lines += local.offline(lab, repeats)
    if "upload" in rows:
        lines += [local.upload(lab, rtt_ms, repeats) for rtt_ms in options.rtt_ms]
    return lines


def main() -> None:
    options = parse_options()
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory(prefix="pvepipe-bench-") as folder:
        lab = Lab(Path(folder).resolve(), options.tools)
        table = json.loads(lab.output(["pve-sim", "--print-latency"]))
        floors = [Floor(table, rtt_ms / 1000) for rtt_ms in options.rtt_ms]
        if options.chains:
            return print_chains(lab, options.rows, floors)
        before = os.getloadavg()[0]
        show(measure(lab, options, floors))
    print("\nThe server is simulated. Times are medians (least-greatest), and each job's runs all left the same VMs.")
    print(f"{os.cpu_count()} cores; load average {before:.2f} before, {os.getloadavg()[1]:.2f} in the last 5 minutes.")


if __name__ == "__main__":
    main()
