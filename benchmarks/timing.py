"""Timing several sides against each other in one process."""

import argparse
import json
import time
from collections.abc import Callable, Iterable

import numpy as np

from benchmarks.job import RESULTS, write_result
from benchmarks.tables import table

TRANSITIONS = 2048  # in each update of every agent
ROUNDS = 5  # the sides take turns, and each reports its median

Timed = Callable[[], int]  # does some work, and returns how many steps or calls that was


def learning(model, steps: int, **arguments) -> Timed:
    def run() -> int:
        counter = "used_timesteps" if hasattr(model, "used_timesteps") else "num_timesteps"
        before = getattr(model, counter)
        model.learn(steps, reset_num_timesteps=False, **arguments)
        return getattr(model, counter) - before

    return run


def race(
    sides: dict[str, Timed], rounds: int = ROUNDS, clock: Callable[[], float] = time.perf_counter
) -> dict[str, int]:
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, run in sides.items():
            start = clock()
            rates[name].append(run() / (clock() - start))
    return {name: round(np.median(values)) for name, values in rates.items()}


def publish(description: str, sections: dict[str, Callable[[], Iterable[tuple[str, dict[str, int]]]]]) -> None:
    """Time the sections that the command line names, and write a result file for each."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", choices=[[], *sections], metavar="SECTION", help=", ".join(sections))
    for name in parser.parse_args().sections or sections:
        rows = {}
        for case, rates in sections[name]():
            rows[case] = rates
            print(case, *(f"{side}: {rate}/s" for side, rate in rates.items()), sep="  |  ", flush=True)
        write_result(RESULTS / "speed" / f"{name}.json", {"rates": rows})


def report() -> None:
    for path in sorted((RESULTS / "speed").glob("*.json")):
        rates = json.loads(path.read_text())["rates"]
        sides = list(max(rates.values(), key=len))
        peers = [side for side in sides if side.endswith(("PPO", "pdarl"))]
        rows = [
            [
                case,
                *(f"{row[side]:,}" if side in row else "-" for side in sides),
                *(f"{row['PDA'] / row[peer]:.1f}x" if peer in row else "-" for peer in peers),
            ]
            for case, row in rates.items()
        ]
        table(["Case", *sides, *(f"PDA / {peer}" for peer in peers)], rows)
