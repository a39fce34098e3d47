"""Markdown tables, and the wording of their cells."""

from collections.abc import Sequence
from statistics import median

# The cells, by their columns' headings.
Row = dict[str, str]


def network(rtt_ms: float) -> str:
    return f"{rtt_ms:g} ms" if rtt_ms else "LAN"


def figure(value: float) -> str:
    """Counts in full, and anything else to about three digits."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"


def spread(values: Sequence[float], unit: str = "s") -> str:
    """The median, and how far from it the farthest value is."""
    if not values:
        return ""
    middle = median(values)
    farthest = f" ±{max(abs(value / middle - 1) for value in values):.0%}" if len(values) > 1 else ""
    return f"{figure(middle)} {unit}{farthest}"


def verdict(value: float, unit: str, sign: str, limit: float, is_met: bool) -> str:
    return f"{figure(value)}{unit} ({sign} {limit:g}) {'met' if is_met else '**missed**'}"


def at_most(value: float, limit: float | None, unit: str = "x") -> str:
    return figure(value) + unit if limit is None else verdict(value, unit, "≤", limit, value <= limit)


def at_least(value: float, limit: float | None) -> str:
    return figure(value) + "x" if limit is None else verdict(value, "x", "≥", limit, value >= limit)


def under(value: float, limit: float, unit: str) -> str:
    return verdict(value, unit, "<", limit, value < limit)


def show(title: str, rows: list[Row]) -> None:
    """The fullest row orders the columns. An empty column is left out, and so is an empty table."""
    headings = dict.fromkeys(heading for row in sorted(rows, key=len, reverse=True) for heading in row)
    columns = [[heading, *(row.get(heading, "") for row in rows)] for heading in headings]
    columns = [column for column in columns if any(column[1:])]
    if not columns:
        return
    widths = [max(map(len, column)) for column in columns]
    lines = [[cell.ljust(width) for cell, width in zip(line, widths)] for line in zip(*columns)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"### {title}\n", *("| " + " | ".join(line) + " |" for line in lines), "", sep="\n", flush=True)
