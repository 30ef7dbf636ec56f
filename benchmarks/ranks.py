"""Steps per second of PDA on Ant-v5 under torchrun, with one rank and with two. It needs two idle cores.

python -m benchmarks.ranks [--iterations N]
"""

import argparse
import os
import socket
import subprocess
import sys
import time

import numpy as np

from benchmarks import ONE_THREAD
from benchmarks.job import RESULTS, write_result
from benchmarks.tasks import make_task
from sb3_pda import PDA, distributed

TRANSITIONS = 2048  # of each rank in an iteration
ROUNDS = 3  # one rank and two take turns, and each reports its median


def time_rank(iterations: int) -> None:
    """Rank 0 prints the whole job's steps per second of wall time, once the window is full."""
    model = PDA("MlpPolicy", make_task("Ant-v5", 8), n_steps=TRANSITIONS // 8, seed=0)
    steps = TRANSITIONS * distributed.size()
    model.learn(model.window * steps)
    start = time.perf_counter()
    model.learn(iterations * steps, reset_num_timesteps=False)
    if distributed.rank() == 0:
        print(iterations * steps / (time.perf_counter() - start))


def launch(ranks: int, iterations: int) -> float:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = [
        "torch.distributed.run",
        f"--nproc-per-node={ranks}",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    command = [sys.executable, "-m", *torchrun, "-m", "benchmarks.ranks", f"--iterations={iterations}"]
    env = os.environ | ONE_THREAD | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    return float(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=10)
    iterations = parser.parse_args().iterations
    if "RANK" in os.environ:
        return time_rank(iterations)
    rounds = [[launch(ranks, iterations) for ranks in (1, 2)] for _ in range(ROUNDS)]
    one, two = np.median(rounds, axis=0).tolist()
    write_result(RESULTS / "ranks.json", {"iterations": iterations, "steps_per_second_of_1_and_2_ranks": rounds})
    print(f"| Ant-v5 | {one:,.0f} | {two:,.0f} | {two / one:.2f}x |")


if __name__ == "__main__":
    main()
