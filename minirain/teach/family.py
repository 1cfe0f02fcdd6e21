"""Rain's family tree."""

import numpy as np

from minirain.plotting import tidy
from minirain.teach.display import Picture, legend
from minirain.training import History

MARKERS = "os^vD<>pXh"  # shapes, since the colours belong to the optimizers


def plot_family(history: History, title: str = "") -> Picture:
    """Each sub-model's loss, its gap to the lowest, and who was copied at each gather."""
    if not getattr(history, "losses", None):
        raise ValueError("plot_family takes a run's history, with one epoch or more.")
    losses = np.ma.masked_invalid(history.losses)
    n_epochs, n_models = losses.shape
    epochs, lowest = np.arange(1, n_epochs + 1), losses.min(axis=1)
    figure = Picture(8.5, 6.6)
    top, middle, tree = figure.subplots(3, sharex=True)
    for i, loss in enumerate(losses.T):
        style = {"marker": MARKERS[i % len(MARKERS)], "markersize": 4, "linewidth": 0.7}
        top.plot(epochs, loss, color="#444444", markerfacecolor="white", **style)
        middle.plot(epochs, loss - lowest, color="#444444", markerfacecolor="white", **style)

    start, parent = 0.0, None
    ends = [(gather.epoch, gather.winner) for gather in history.gathers]
    for end, winner in [*ends, (float(n_epochs), None)]:
        fork = start + (end - start) / 4
        for i in range(n_models if end > start else 0):  # a run may end in a gather
            lanes = [i if parent is None else parent, i, i]
            colour, width = ("#D55E00", 2.5) if i == winner else ("#999999", 1)
            tree.plot([start, fork, end], lanes, color=colour, linewidth=width, zorder=width)
        if winner is not None:
            tree.plot(end, winner, "o", color="#D55E00")
            for axes in (top, middle):
                axes.axvline(end, color="#D55E00", linewidth=0.8, linestyle=":")
        start, parent = end, winner

    tidy(top, "", "training loss", title)
    tidy(middle, "", "gap to the lowest")
    tidy(tree, "epoch", "sub-model", "Who won each gather" if ends else "No gathers")
    tree.set_yticks(range(n_models))
    tree.locator_params(axis="x", integer=True)
    legend(figure, top.lines[:n_models], [f"sub-model {i}" for i in range(n_models)])
    return figure
