#!/usr/bin/env python3
"""Rewrites the tables of docs/benchmarks.md and the chart from the reports in docs/results."""

import json
import re
import statistics
from pathlib import Path

from compare import OURS, Row, best_rival, job, read

DOCS = Path(__file__).resolve().parents[2] / "docs"

# The chart's measures, in pixels.
LABELS, UNIT, PITCH, TOP = 270, 360, 17, 46


def microseconds(row: Row) -> str:
    us = row["median_us"]
    return f"{us:,.0f}" if us >= 1000 else f"{us:.1f}" if us >= 20 else f"{us:.2f}"


def ratio(row: Row, rival: Row) -> float:
    return float(rival["median_us"] / row["median_us"])


def table(ours: list[Row], peers: list[Row]) -> str:
    triton = [row for row in peers if row["peer"].startswith("triton")]
    vendor = [row for row in peers if row not in triton]
    lines = [
        "| id | µs | rate | Triton µs | vendor µs | ratio to the best |",
        "| --- | ---: | ---: | ---: | ---: | ---: |",
    ]
    for row in ours:
        solution = row["peer"].removeprefix(OURS).removesuffix("_portable").replace("_", " ")
        cells = [f"`{row['id']}`" + (f", {solution.strip()}" if solution else "")]
        if "failure" in row:
            cells.append("failed")
        else:
            is_ours = row["peer"].startswith(OURS)
            first, second, best = (best_rival(row, s * is_ours) for s in (triton, vendor, peers))
            cells += [
                microseconds(row),
                f"{row['rate']:,.0f} {row['unit']}" if "rate" in row else "",
                microseconds(first) if first else "",
                f"{microseconds(second)} ({second['peer']})" if second else "",
                f"{ratio(row, best):.2f}" if best else "",
            ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def field_table(rows: list[Row]) -> str:
    lines = [
        "| id | µs | Triton µs | ratio | other µs | ratio |",
        "| --- | ---: | ---: | ---: | ---: | ---: |",
    ]
    ratios = []
    for ours in (row for row in rows if row["peer"] == OURS):
        peers = [row for row in rows if row["id"] == ours["id"] and row is not ours]
        peers.sort(key=lambda row: row["median_us"])
        triton = next(row for row in peers if row["peer"].startswith("triton"))
        other = next((row for row in peers if not row["peer"].startswith("triton")), None)
        ratios.append(ratio(ours, triton))
        cells = [f"`{ours['id']}`", microseconds(ours), microseconds(triton), f"{ratios[-1]:.2f}"]
        cells.append(f"{microseconds(other)} ({other['peer']})" if other else "")
        cells.append(f"{ratio(ours, other):.2f}" if other else "")
        lines.append(f"| {' | '.join(cells)} |")
    lines.append(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f} | | |")
    return "\n".join(lines)


def flex_table(rows: list[Row]) -> str:
    lines = ["| id | µs | FlexAttention µs | ratio |", "| --- | ---: | ---: | ---: |"]
    for ours in (row for row in rows if row["peer"] == OURS):
        flex = next(row for row in rows if row["id"] == ours["id"] and row is not ours)
        cells = [f"`{ours['id']}`", microseconds(ours), microseconds(flex)]
        lines.append(f"| {' | '.join(cells)} | {ratio(ours, flex):.2f} |")
    return "\n".join(lines)


def ops_table(rows: list[Row]) -> str:
    lines = ["| id | µs | peers' µs | ratio to the best |", "| --- | ---: | --- | ---: |"]
    for ours in (row for row in rows if row["peer"] == OURS):
        peers = [row for row in rows if row["id"] == ours["id"] and row is not ours]
        peers.sort(key=lambda row: row["median_us"])
        times = ", ".join(f"{microseconds(row)} ({row['peer']})" for row in peers)
        best = f"{ratio(ours, peers[0]):.2f}" if peers else ""
        lines.append(f"| `{ours['id']}` | {microseconds(ours)} | {times} | {best} |")
    return "\n".join(lines)


def chart(card: str, ours: list[Row], peers: list[Row]) -> str:
    """A bar for each throughput workload that has a peer, from our best solution of it."""
    ratios: dict[str, float] = {}
    for row in ours:
        if "rate" in row and not job(row)[1] and (rival := best_rival(row, peers)):
            ratios[row["id"]] = max(ratios.get(row["id"], 0), ratio(row, rival))
    width = LABELS + round(UNIT * max(ratios.values())) + 50
    height = TOP + PITCH * len(ratios) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="18" font-size="14" font-weight="bold">'
        f"Speed against the best of Triton, cuBLAS, cuDNN and PyTorch ({card})</text>",
        f'<text x="{LABELS + UNIT}" y="{TOP - 8}" text-anchor="middle">equal</text>',
        f'<path d="M{LABELS + UNIT} {TOP - 4}V{height - 4}" stroke="#222"/>',
    ]
    for position, (name, value) in enumerate(ratios.items()):
        y, end = TOP + PITCH * position, round(UNIT * value)
        colour = "#2f6db5" if round(value, 2) >= 1 else "#93b5de"
        parts += [
            f'<text x="{LABELS - 6}" y="{y + 11}" text-anchor="end">{name}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{end}" height="13" fill="{colour}"/>',
            f'<text x="{LABELS + max(end, UNIT) + 5}" y="{y + 11}">{value:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    card, ours = read(DOCS / "results/tile_kernel.json")
    _, portable = read(DOCS / "results/portable.json")
    _, peers = read(DOCS / "results/peers.json")
    # cuDNN's attention uses instructions that the portable lowering lacks; PyTorch's does not.
    alike = [row for row in peers if "attention" not in row["id"] or "flash" in row["peer"]]
    page = (DOCS / "benchmarks.md").read_text()
    field = json.loads((DOCS / "results/field.json").read_text())["rows"]
    flex = [row for row in field if row["id"].startswith("flex_")]
    ops = [row for row in field if row["id"].startswith("ops_")]
    tables = {
        "all": table(ours, peers),
        "field": field_table([row for row in field if row not in flex + ops]),
        "ops": ops_table(ops),
        "flex": flex_table(flex),
        "portable": table(portable, alike),
    }
    for name, text in tables.items():
        page = re.sub(rf"(<!-- {name} -->\n).*?(<!-- end -->)", rf"\1{text}\n\2", page, flags=re.S)
    (DOCS / "benchmarks.md").write_text(page)
    (DOCS / "results/chart.svg").write_text(chart(card, ours, peers))


if __name__ == "__main__":
    main()
