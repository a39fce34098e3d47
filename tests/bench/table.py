"""The table: one line for each target and network."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median


def spread(values: Sequence[float], unit: str = "s") -> str:
    """The median, then the least and the greatest."""
    if not values:
        return ""
    digits = 1 if median(values) >= 10 else 2 if median(values) >= 1 else 3
    span = f" ({min(values):.{digits}f}-{max(values):.{digits}f})" if len(values) > 1 else ""
    return f"{median(values):.{digits}f} {unit}{span}"


def verdict(finding: str, is_met: bool) -> str:
    return f"{finding}: {'met' if is_met else '**missed**'}"


def at_most(what: str, ratio: float, limit: float) -> str:
    return verdict(f"{ratio:.2f}x {what} (at most {limit})", ratio <= limit)


def under(what: str, value: float, limit: int, unit: str) -> str:
    return verdict(f"{what} {value:.1f} {unit} (under {limit})", value < limit)


@dataclass
class Line:
    work: str
    rtt: str = ""
    floor: str = ""
    pvepipe: str = ""
    other: str = ""
    verdicts: list[str] = field(default_factory=list)


def show(lines: list[Line]) -> None:
    rows = [["Work", "Network", "Floor", "pvepipe", "Ansible", "Targets"]]
    rows += [[line.work, line.rtt, line.floor, line.pvepipe, line.other, "; ".join(line.verdicts)] for line in lines]
    widths = [max(len(row[column]) for row in rows) for column in range(5)] + [7]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths)) + " |")
