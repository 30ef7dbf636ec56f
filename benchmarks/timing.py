"""Timing several sides against each other in one process."""

import time
from collections.abc import Callable, Iterable

import numpy as np

from benchmarks.job import RESULTS, write_result

TRANSITIONS = 2048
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


def publish(name: str, cases: Iterable[tuple[str, dict[str, int]]]) -> None:
    rows = {}
    for case, rates in cases:
        rows[case] = rates
        print(case, *(f"{side}: {rate}/s" for side, rate in rates.items()), sep="  |  ", flush=True)
    write_result(RESULTS / "speed" / f"{name}.json", {"rates": rows})
