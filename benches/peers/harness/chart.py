"""A bar chart of batchline and the fastest peers, a panel for each workload."""

from html import escape

from .model import Entry, Workload
from .report import short

WIDTH, LABELS, BARS, ROW = 680, 170, 390, 20
MOST_PEERS = 4
OURS, MEASURED, SCREENED = "#d9480f", "#868e96", "#ced4da"


def shown(workload: Workload) -> list[Entry]:
    """Only entries that make the same output as the peers, on all the cores."""
    ranked = sorted((entry for entry in workload.entries if entry.samples), key=lambda e: -e.rate)
    variants = (", f32", " worker", " workers")
    ours = [e for e in ranked if e.role == "batchline" and not e.name.endswith(variants)]
    peers = [entry for entry in ranked if entry.role == "peer"][:MOST_PEERS]
    return sorted(ours + peers, key=lambda entry: -entry.rate)


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 13}"{attributes}>{escape(content)}</text>'


def svg(machine: str, workloads: list[Workload]) -> str:
    shapes, y = [], 8
    for workload in workloads:
        entries, fastest = shown(workload), workload.fastest_peer()
        if not fastest:
            continue
        shapes.append(text(10, y, f"{workload.title} ({workload.unit}/s)", ' font-weight="bold"'))
        for entry in entries:
            y += ROW
            length = BARS * entry.rate / entries[0].rate
            figure = short(entry.rate * workload.units_per_sample)
            colour = MEASURED if entry.rounds else SCREENED
            if entry.role == "batchline":
                colour, figure = OURS, f"{figure} ({entry.rate / fastest.rate:.2f} ×)"
            bar = f'x="{LABELS}" y="{y + 1}" width="{length:.0f}" height="16"'
            shapes += [
                text(LABELS - 8, y, entry.name, ' text-anchor="end"'),
                f'<rect {bar} fill="{colour}"/>',
                text(LABELS + length + 6, y, figure),
            ]
        y += ROW + 10
    for line in (machine, "Ratios are to the fastest peer. A pale bar is one screening run."):
        shapes.append(text(10, y, line, ' fill="#495057" font-size="11"'))
        y += 16
    size = f'width="{WIDTH}" height="{y + 8}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
