"""Curves of one or more comparisons, in a grid of panels with one legend."""

from collections.abc import Mapping
from itertools import cycle, groupby, zip_longest
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from minirain.experiments.comparison import Comparison, Outcome
from minirain.experiments.settings import Cell, cell_name
from minirain.picture import Picture
from minirain.plotting import tidy

Panel = tuple[str, Comparison, str, str]  # its title, its curves, and what the y and x axes show
COLOURS = ("#000000", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#888888")
DASHES = ("-", "--", "-", "-.", ":")


def by_cell(comparisons: Mapping[Cell, Comparison], y: str, x: str) -> list[list[Panel]]:
    """A row for each model, and a column for each optimizer."""
    rows = groupby(comparisons, key=lambda cell: cell[0])
    return [[(cell_name(cell), comparisons[cell], y, x) for cell in row] for _, row in rows]


def grid_figure(rows: list[list[Panel]], title: str = "", score: str = "score") -> Picture:
    """Every panel has the same methods. A curve is the mean over the seeds."""
    figure = Picture(max(2.8 * len(rows[0]), 10), 0.9 + 2.9 * len(rows))
    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False)
    labels = {"validation": f"validation {score}", "work": "work (passes over the rows)"}
    for axes, (heading, comparison, y, x) in zip(grid.flat, sum(rows, []), strict=True):
        curves = [_curve(outcome, y, x) for outcome in comparison.outcomes.values()]
        for curve, colour, dashes in zip(curves, cycle(COLOURS), cycle(DASHES)):
            marker = "o" if len(curve[0]) == 1 else None  # one epoch makes no line
            axes.plot(*curve, color=colour, linestyle=dashes, linewidth=1.6, marker=marker)
        _frame(axes, [values for _, values in curves], y)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=x != "seconds", steps=[1, 2, 5]))
        tidy(axes, labels.get(x, x), labels.get(y, y), heading)
    # Wrapping measures the text as mathematics whatever `parse_math` says, so escape the dollars.
    figure.suptitle(title.replace("$", r"\$"), parse_math=True, fontsize=13, wrap=True)
    names = [str(name) for name in comparison.outcomes]
    legend = figure.legend(axes.lines, names, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _curve(outcome: Outcome, y: str, x: str) -> tuple[np.ndarray, np.ndarray]:
    results = outcome.results
    values = _mean([r.history.validation if y == "validation" else r.train_loss for r in results])
    if y == "fall in training loss":
        values = -np.diff(values, prepend=np.nan)
    if x == "seconds":
        return _mean([result.seconds for result in results]), values
    unit = outcome.method.work_per_epoch if x == "work" else 1
    return unit * np.arange(1, len(values) + 1), values


def _mean(curves: list[list[float]]) -> np.ndarray:
    return np.array([np.mean(epoch) for epoch in zip_longest(*curves, fillvalue=np.nan)])


def _frame(axes: Any, curves: list[np.ndarray], y: str) -> None:
    """A curve that explodes leaves the frame, so that it can't flatten the others."""
    curves = [finite for curve in curves if (finite := curve[np.isfinite(curve)]).size]
    if y == "fall in training loss":
        axes.set_yscale("symlog", linthresh=1e-3)
    elif curves:
        low, starts = min(map(min, curves)), [curve[0] for curve in curves]
        typical = np.sort(starts)[(len(starts) - 1) // 2]
        high = min(max(map(max, curves)), low + 2 * (typical - low))
        if low > 0 and high > 4 * low:
            axes.set(yscale="log", ylim=(low / 1.15, high * 1.15))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
            axes.yaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        elif high > low:
            axes.set_ylim(low - (high - low) / 20, high + (high - low) / 20)
