"""The look that all figures share."""

from typing import Any

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {
    "SGD": "#E69F00",
    "SGDM": "#56B4E9",
    "AdaGrad": "#009E73",
    "RMSprop": "#CC79A7",
    "Adam": "#0072B2",
}


def tidy(axes: Any, xlabel: str, ylabel: str, title: str = "") -> None:
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
