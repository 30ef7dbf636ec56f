"""Long runs and large sizes, with default settings. Times are CPU seconds on one thread."""

import io
import json
import multiprocessing
import resource
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch as th
from stable_baselines3.common.evaluation import evaluate_policy

import sb3_pda
from benchmarks.job import EVALUATION_SEED, RESULTS, Call, finished
from benchmarks.reach import (
    Reach,
    with_action_dims,
    with_choices,
    with_late_feature,
    with_late_reward,
    with_states,
    with_values,
)
from benchmarks.tasks import make_task

MIB = 2**20
#: The full size, and the env of any size
SIZES: dict[str, tuple[int, Callable[[int], Any]]] = {
    "envs": (1000, lambda n: Reach().env(n)),
    "actions": (10_000, lambda n: with_choices(n).env()),
    "observation values": (10_000, lambda n: with_values(n).env()),
    "action dimensions": (100, lambda n: with_action_dims(n).env()),
    "states": (100_000, lambda n: with_states(n).env()),
    "states, LinearPolicy": (100_000, lambda n: with_states(n).env()),
}


def train_to(model: Any, steps: int) -> Any:
    return model.learn(max(steps - model.num_timesteps, 0), reset_num_timesteps=False)


def watch(algorithm: Any, pieces: int, advance: Callable[[Any, int], Any]) -> list[dict[str, float]]:
    """Score, std, memory and time after each call of ``advance(model, piece)``, on a task with two Box actions."""
    task, points = Reach(dims=2, length=16), []
    model = algorithm("MlpPolicy", task.env(64), seed=0)
    for piece in range(1, pieces + 1):
        start, updates = time.process_time(), model._n_updates
        advance(model, piece)
        seconds = (time.process_time() - start) / (model._n_updates - updates)
        std = model.policy.get_distribution(th.zeros(1, 2)).distribution.stddev.detach()
        point = {"steps": model.num_timesteps, "updates": model._n_updates, "score": round(task.score(model), 4)}
        point |= {"std": float(f"{std.min():.3g}"), "ms per update": round(1e3 * seconds, 1)}
        points.append(point | {"MiB": round(psutil.Process().memory_info().rss / MIB, 1)})
    return points


def long_run(algorithm: Any, steps: int) -> Any:
    return watch(algorithm, 50, lambda model, piece: train_to(model, piece * steps // 50))


def many_calls(algorithm: Any, calls: int) -> Any:
    """Each call resets the env, the logger and the step count, and makes one update."""
    return watch(algorithm, 10, lambda model, piece: [model.learn(1) for _ in range(calls // 10)])


def sizes(algorithm: Any, updates: int) -> Any:
    """Seconds for each update, and the most that the process grew, at a tenth of each size and at all of it."""
    algorithm("MlpPolicy", Reach().env()).learn(1)  # torch imports much at its first step
    results: dict[str, Any] = {}
    for name, (full, make_env) in SIZES.items():
        policy = "LinearPolicy" if "Linear" in name else "MlpPolicy"
        results[name] = [_measure(algorithm, policy, make_env, size, updates) for size in (full // 10, full)]
    return results


def _measure(algorithm: Any, policy: str, make_env: Callable[[int], Any], size: int, updates: int) -> Any:
    def run() -> None:
        before, start = psutil.Process().memory_info().rss, time.process_time()
        layers = {"net_arch": [64, 64]} if policy == "MlpPolicy" else {}  # or Discrete observations would get a table
        model = algorithm(policy, make_env(size), policy_kwargs=layers, seed=0)
        for _ in range(updates):
            model.learn(1, reset_num_timesteps=False)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        seconds = (time.process_time() - start) / updates
        queue.put({"size": size, "seconds": round(seconds, 3), "MiB": round((peak - before) / MIB)})

    context = multiprocessing.get_context("fork")  # a process of its own, whose peak starts afresh
    queue = context.SimpleQueue()
    process = context.Process(target=run)
    process.start()
    process.join()
    if process.exitcode:
        raise RuntimeError(f"The run at size {size} ended with code {process.exitcode}.")
    return queue.get()


def late_changes(algorithm: Any, seeds: int) -> Any:
    """For each seed, the score just before the change and every 4096 steps after. The clean task is the yardstick."""
    cases = {
        "clean": (Reach(), 0),
        "reward after 100k": (with_late_reward(100_000), 100_000),
        "constant feature after 50k": (with_late_feature(50_000), 50_000),
        "nearly constant feature after 50k": (with_late_feature(50_000, 1e-5), 50_000),
    }
    results: dict[str, Any] = {name: [] for name in cases}
    for name, (task, change) in cases.items():
        for seed in range(seeds):
            model = algorithm("MlpPolicy", task.env(), seed=seed)
            checkpoints = range(change - 2048, change + 50_000, 4096)
            results[name].append([round(task.score(train_to(model, steps)), 3) for steps in checkpoints])
    return results


def resume(algorithm: Any, seeds: int) -> Any:
    """Returns on Acrobot at 40k steps with 8 envs, then over four updates: unbroken, and loaded with 8 or 32."""

    def score(model: Any) -> float:
        env = make_task("Acrobot-v1", 10, EVALUATION_SEED)
        return round(float(np.mean(evaluate_policy(model, env, 10, return_episode_rewards=True)[0])), 1)

    results = []
    for seed in range(seeds):
        model, file = algorithm("MlpPolicy", make_task("Acrobot-v1", 8, seed), seed=seed).learn(40_000), io.BytesIO()
        model.save(file)
        runs = {"unbroken": model} | {
            f"{n} envs": algorithm.load(file, make_task("Acrobot-v1", n, seed)) for n in (8, 32)
        }
        results.append({"saved": score(model)})
        for name, run in runs.items():
            results[-1][name] = [score(run.learn(1, reset_num_timesteps=False)) for _ in range(4)]
    return results


#: The function, and its steps, calls, updates or seeds
PARTS: dict[str, tuple[Callable[[Any, int], Any], int]] = {
    "long": (long_run, 10_000_000),
    "calls": (many_calls, 1000),
    "sizes": (sizes, 2),
    "late": (late_changes, 3),
    "resume": (resume, 3),
}


def measure(part: str, algorithm: str) -> dict[str, Any]:
    function, amount = PARTS[part]
    return {"result": function(getattr(sb3_pda, algorithm), amount)}


SUITES = {
    f"endurance-{part}": [
        Call(RESULTS / "endurance" / f"{part}-{name}-{amount}.json", partial(measure, part, name))
        for name in (("PDA", "REINFORCE") if part == "sizes" else ("PDA", "PMD", "REINFORCE"))
    ]
    for part, (_, amount) in PARTS.items()
}


def report() -> None:
    for runs in SUITES.values():
        for run in runs:
            for result in finished([run]):
                print(run.path.stem, json.dumps(result["result"]), end="\n\n")
