"""Run benchmark suites in parallel, skipping the runs that already have a result file.

python -m benchmarks.run SUITE [SUITE ...] [--workers N]
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, as_completed

from tqdm import tqdm

from benchmarks import ONE_THREAD
from benchmarks.job import RESULTS, write_result
from benchmarks.suites import SUITES


def execute(suite: str, index: int) -> str:
    """A worker looks the run up, because one that holds a function may not pickle."""
    run = SUITES[suite][index]
    write_result(run.path, run.result())
    return f"wrote {run.path.relative_to(RESULTS)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    args = parser.parse_args()
    places = {run.path: (suite, index) for suite in args.suites for index, run in enumerate(SUITES[suite])}
    os.environ.update(ONE_THREAD)
    with ProcessPoolExecutor(args.workers, multiprocessing.get_context("spawn")) as pool:
        pending = [pool.submit(execute, *place) for path, place in places.items() if not path.exists()]
        try:
            for done in tqdm(as_completed(pending), total=len(pending)):
                tqdm.write(done.result())
        finally:
            pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
