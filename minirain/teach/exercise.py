"""What the checker needs to know about an exercise."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

Numbers = dict[str, Any]  # arrays, each under a label that tells the learner what it is
Mistakes = Collection[str]


@dataclass(frozen=True)
class Exercise:
    run: Callable[[Any], Numbers]  # what a learner's answer gives
    expect: Callable[[Mistakes], Numbers]  # what an answer with exactly these mistakes would give
    hints: dict[str, str]  # for each mistake; in words, never in code
