"""Run a learner's answer, and name the mistake that would give the same wrong numbers."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from minirain.teach.exercise import Exercise, Numbers
from minirain.teach.function_exercises import FUNCTION_EXERCISES
from minirain.teach.rule_exercises import RULE_EXERCISES

EXERCISES: dict[str, Exercise] = {**RULE_EXERCISES, **FUNCTION_EXERCISES}


@dataclass(frozen=True)
class Verdict:
    """True if the answer is right."""

    passed: bool
    message: str
    mistakes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.message


def check(name: str, answer: Any) -> Verdict:
    """Judge `answer`, a class or a function, by its numbers alone. Its errors are never raised."""
    if name not in EXERCISES:
        raise ValueError(f"There is no exercise {name!r}. There are: {', '.join(EXERCISES)}.")
    exercise = EXERCISES[name]
    with np.errstate(all="ignore"):
        try:
            found = exercise.run(answer)
        except NotImplementedError:
            return Verdict(False, f"○ {name}: not attempted yet.")
        except Exception as error:
            return Verdict(False, f"✗ {name}: it stopped with {type(error).__name__}: {error}")
        difference = _first_difference(found, exercise.expect(()))
        if difference is None:
            return Verdict(True, f"✓ {name}: correct.")
        for mistakes in (c for n in (1, 2) for c in combinations(exercise.hints, n)):
            if _first_difference(found, exercise.expect(mistakes)) is None:
                hints = "\n  Also: ".join(exercise.hints[mistake] for mistake in mistakes)
                return Verdict(False, f"✗ {name}. Likely cause: {hints}", mistakes)
    return Verdict(False, f"✗ {name}. The first difference is in {difference}")


def _first_difference(found: Numbers, expected: Numbers) -> str | None:
    for label, wanted in expected.items():
        got, wanted = np.asarray(found[label]), np.asarray(wanted)
        if got.shape != wanted.shape:
            return f"{label}:\n  yours has shape {got.shape}, and should have {wanted.shape}."
        # Loose enough for another order of arithmetic, or for float32 on the way.
        wrong = ~np.isclose(got, wanted, rtol=1e-5, atol=1e-14, equal_nan=True)
        if wrong.any():
            index = tuple(np.argwhere(wrong)[0].tolist())
            where = f", at element {list(index)}" if index else ""
            return f"{label}{where}:\n  yours is {got[index]:.7g}, expected {wanted[index]:.7g}."
    return None
