"""Run benchmark suites in parallel, skipping the runs that already have a result file.

python -m benchmarks.run SUITE [SUITE ...] [--workers N]
"""

import argparse
import multiprocessing
import os
from operator import methodcaller

from tqdm import tqdm

from benchmarks import ONE_THREAD
from benchmarks.suites import SUITES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    args = parser.parse_args()
    jobs = {job.path: job for suite in args.suites for job in SUITES[suite] if not job.path.exists()}
    os.environ.update(ONE_THREAD)
    with multiprocessing.get_context("spawn").Pool(args.workers) as pool:
        for job in tqdm(pool.imap_unordered(methodcaller("run"), jobs.values()), total=len(jobs)):
            tqdm.write(f"wrote {job.path.parent.name}/{job.path.name}")


if __name__ == "__main__":
    main()
