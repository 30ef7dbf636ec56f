"""Markdown tables, and the folder of the manual's pictures."""

from pathlib import Path

import numpy as np

PICTURES = Path(__file__).parents[1] / "docs" / "img"


def number(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 10 else f"{value:.0f}"


def cell(returns: np.ndarray) -> str:
    if len(returns) < 2:
        return number(returns[0]) if len(returns) else "-"
    return f"{number(returns.mean())} ({', '.join(map(number, returns))})"


def span(returns: np.ndarray) -> str:
    return f"{number(returns.mean())} ({number(returns.min())} to {number(returns.max())})"


def table(header: list[str], rows: list[list]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()
