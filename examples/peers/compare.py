#!/usr/bin/env python3
"""Prints each of tile-kernel's benchmark rows beside the best peer's; above 1, ours is faster."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]

OURS = "tile_kernel"
# A row whose peer has one of these does another job, and meets only the peers that do the same.
SPECIAL = ("_disk_cached", "_promoted")


def read(path: Path) -> tuple[str, list[Row]]:
    """The card and the rows of a file that `bench` or `peers.py` wrote."""
    try:
        report = json.loads(path.read_text())
        return report["machine"]["card"], report["rows"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path} is not a report written by --json: {error!r}")


def job(row: Row) -> tuple[str, str]:
    return row["id"], next((mark for mark in SPECIAL if mark in row["peer"]), "")


def best_rival(row: Row, peers: list[Row]) -> Row | None:
    rivals = [peer for peer in peers if job(peer) == job(row) and "failure" not in peer]
    return min(rivals, key=lambda peer: peer["median_us"], default=None)


def line(row: Row, peers: list[Row]) -> str:
    head = f"{row['id']:<36} {row['peer']:<26}"
    if "failure" in row:
        return f"{head} FAILED {row.get('config', '')}: {row['failure']}"
    head += f" {row['median_us']:11.1f}"
    best = best_rival(row, peers)
    if not best:
        return head
    ratio = best["median_us"] / row["median_us"]
    return f"{head} {best['median_us']:11.1f} {ratio:6.3f}  {best['peer']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path, help="written by bench --json")
    parser.add_argument("peers", type=Path, help="written by peers.py --json")
    parser.add_argument("--peer", default="", help="compare only with peers whose name has this")
    args = parser.parse_args()
    (our_card, ours), (their_card, peers) = read(args.ours), read(args.peers)
    peers = [row for row in peers if args.peer in row["peer"]]
    if our_card != their_card:
        print(f"warning: ours ran on {our_card}, the peers on {their_card}", file=sys.stderr)
    print(f"{'id':<36} {'':<26} {'us':>11} {'best peer':>11} {'ratio':>6}")
    for row in ours:
        print(line(row, peers if row["peer"].startswith(OURS) else []))


if __name__ == "__main__":
    main()
