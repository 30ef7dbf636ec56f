"""The command line: the zoo's own commands, run after ``register``."""

import argparse
import importlib
import runpy
import sys
from collections.abc import Sequence
from unittest.mock import patch

from sb3_pda.zoo import masks
from sb3_pda.zoo.registry import ALGORITHMS, register

PLAYERS = ("enjoy", "record_video")
PLOTS = ("plot_train", "all_plots", "plot_from_file")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command such as ``["train", "--algo", "pda", "--env", "CartPole-v1"]``, by default the process's."""
    parser = argparse.ArgumentParser("sb3_pda", description="The RL Zoo, with --algo pda, pmd and reinforce.")
    parser.add_argument("command", choices=["train", *PLAYERS, *PLOTS])
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="the zoo's own; COMMAND --help lists them")
    parsed = parser.parse_args(arguments)
    try:
        register()
    except ModuleNotFoundError as error:
        parser.exit(1, f"{error}\n")

    with patch.object(sys, "argv", [f"sb3_pda {parsed.command}", *parsed.flags]):
        if parsed.command in PLAYERS:
            with masks.playing(ALGORITHMS):  # run afresh, so that the script imports the replacements
                runpy.run_module(f"rl_zoo3.{parsed.command}", run_name="__main__")
        else:
            module = importlib.import_module("rl_zoo3.plots" if parsed.command in PLOTS else "rl_zoo3.train")
            getattr(module, parsed.command)()
