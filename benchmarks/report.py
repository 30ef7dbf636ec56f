"""Print the manual's tables and redraw its pictures, from the committed result files.

python -m benchmarks.report [PART ...]
"""

import argparse

from benchmarks import timing
from benchmarks.suites import EXPERIMENTS

PARTS = EXPERIMENTS | {"speed": timing}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS], metavar="PART", help=", ".join(PARTS))
    for name in parser.parse_args().parts or PARTS:
        print(f"## {name}\n")
        PARTS[name].report()
