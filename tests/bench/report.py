"""The results as Markdown tables and as an SVG chart."""

import math
import platform
import re
import statistics
from dataclasses import dataclass
from html import escape
from pathlib import Path

from runners import Lamina, Runner, Timing

COLOURS = ["#56b4e9", "#0072b2", "#e69f00", "#009e73", "#cc79a7"]


@dataclass(frozen=True)
class Comparison:
    model: str
    precision: str
    threads: int
    timings: dict[str, Timing]
    failures: dict[str, str]

    def ratio(self, peer: str) -> float | None:
        """How many times as fast as the peer Lamina is."""
        if peer not in self.timings or Lamina.name not in self.timings:
            return None
        return self.timings[peer].median_ms / self.timings[Lamina.name].median_ms


def by_setting(results: list[Comparison]) -> dict[str, list[Comparison]]:
    groups: dict[str, list[Comparison]] = {}
    for each in results:
        title = f"{each.precision}, {each.threads} thread{'s' * (each.threads > 1)}"
        groups.setdefault(title, []).append(each)
    return groups


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()


def markdown(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0]] + ["-" * (width - 1) + ":" for width in widths[1:]]
    lines = []
    for row in [rows[0], rule, *rows[1:]]:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def speed_table(title: str, group: list[Comparison], names: list[str]) -> str:
    def cell(each: Comparison, name: str) -> str:
        if name not in each.timings:
            return "-"
        ratio = None if name == Lamina.name else each.ratio(name)
        return f"{each.timings[name].median_ms:.2f}" + (f" ({ratio:.2f}x)" if ratio else "")

    def mean(name: str) -> str:
        ratios = [ratio for each in group if (ratio := each.ratio(name))]
        if not ratios or name == Lamina.name:
            return ""
        some = f" of {len(ratios)}" if len(ratios) < len(group) else ""
        return f"{statistics.geometric_mean(ratios):.2f}x{some}"

    rows = [[each.model, *(cell(each, name) for name in names)] for each in group]
    return markdown([[f"{title}: ms", *names], *rows, ["geometric mean", *map(mean, names)]])


def footprint_table(title: str, group: list[Comparison], names: list[str]) -> str:
    def cell(timing: Timing | None) -> str:
        return f"{timing.peak_mb:.0f} MB, {timing.load_ms:.0f} ms" if timing else "-"

    rows = [[each.model, *(cell(each.timings.get(name)) for name in names)] for each in group]
    return markdown([[f"{title}: peak, load", *names], *rows])


def tables(results: list[Comparison], runners: list[Runner]) -> str:
    def names(group: list[Comparison]) -> list[str]:
        return [runner.name for runner in runners if runner.takes(group[0].precision)]

    groups = by_setting(results)
    parts = [f"{processor()}. In brackets: how many times as fast Lamina is."]
    parts += [speed_table(title, group, names(group)) for title, group in groups.items()]
    parts += [
        footprint_table(title, group, names(group))
        for title, group in groups.items()
        if group[0].threads == results[0].threads
    ]
    notes = [f"- {runner.name}: {runner.describe()}" for runner in runners]
    notes.append("- Lamina's peak is its whole process. A peer's leaves out Python and NumPy.")
    failures: dict[tuple[str, str], dict[str, None]] = {}
    for each in results:
        for failure in each.failures.items():
            failures.setdefault(failure, {})[f"{each.model} {each.precision}"] = None
    notes += [
        f"- {name} cannot run {', '.join(cases)}: {reason}"
        for (name, reason), cases in failures.items()
    ]
    return "\n\n".join([*parts, "\n".join(notes)])


def chart(results: list[Comparison], peers: list[str]) -> str:
    """A panel for each setting, with a bar for each peer's time in multiples of Lamina's."""
    peers = [peer for peer in peers if any(each.ratio(peer) for each in results)]
    groups = by_setting(results)
    models = list(dict.fromkeys(each.model for each in results))
    largest = max([each.ratio(peer) or 0 for each in results for peer in peers], default=0)
    margin, panel, bar, top = 150, 230, 11, 72
    limit = min(max(math.ceil(largest), 2), 5)
    unit, pitch = (panel - 50) / limit, bar * len(peers) + 10
    width, bottom = max(margin + panel * len(groups), 640), top + pitch * len(models)

    def label(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'

    def box(x: float, y: float, length: float, index: int) -> str:
        size = f'width="{length:.1f}" height="{bar - 1}"'
        return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{COLOURS[index]}"/>'

    bold = 'font-weight="bold"'
    shapes = [
        label(10, 18, f"Time in multiples of Lamina's (the dashed line), {processor()}", bold)
    ]
    for i, peer in enumerate(peers):
        shapes += [box(10 + 125 * i, 29, bar, i), label(26 + 125 * i, 38, peer)]
    for row, model in enumerate(models):
        shapes.append(label(margin - 8, top + pitch * (row + 0.5), model, 'text-anchor="end"'))
    for column, (title, group) in enumerate(groups.items()):
        left = margin + panel * column
        shapes.append(label(left, top - 10, title, bold))
        for each in group:
            for i, peer in enumerate(peers):
                y = top + pitch * models.index(each.model) + bar * i
                ratio = each.ratio(peer)
                length = unit * min(ratio or 0, limit)
                shapes.append(box(left, y, length, i))
                figure = f"{ratio:.2f}" if ratio else "cannot run"
                shapes.append(
                    label(left + max(length, unit) + 4, y + bar - 2, figure, 'font-size="10"')
                )
        shapes.append(
            f'<path d="M{left + unit:.1f} {top - 4}V{bottom}" stroke="#222" stroke-dasharray="3"/>'
        )
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 10}"',
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
