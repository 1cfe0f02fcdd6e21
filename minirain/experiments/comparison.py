"""What `compare` found: each method's outcome, a conclusion, a table and a figure."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from minirain.experiments.measures import lowest
from minirain.experiments.results import Result
from minirain.experiments.text import Table, as_markdown, as_text, escaped, spread
from minirain.experiments.trials import Method


@dataclass
class Outcome:
    """One method at its best rate, `lr`. Its measures are arrays, with a number for each seed."""

    method: Method
    lr: float
    epochs: int
    sweep: dict[float, float]  # the first seed's validation score by rate; infinity if it diverged
    results: list[Result]

    @property
    def work(self) -> int:
        return self.epochs * self.method.work_per_epoch

    @property
    def train_loss(self) -> np.ndarray:
        return self._measure([lowest(x.train_loss) for x in self.results])

    @property
    def validation(self) -> np.ndarray:
        return self._measure([x.validation for x in self.results])

    @property
    def test(self) -> np.ndarray:
        return self._measure([x.test for x in self.results])

    @property
    def missed_its_gathers(self) -> bool:
        """Whether its rule was never tried, though it was meant to be."""
        is_meant_to = self.method.n_models > 1 and self.method.rain.get("interval", 1) is not None
        return is_meant_to and not any(x.history.gathers or x.diverged for x in self.results)

    def _measure(self, values: list[float]) -> np.ndarray:
        """A run that diverged scores infinity, whatever it had reached by then."""
        return np.where([x.diverged for x in self.results], math.inf, values)

    def cost_to_reach(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The work and the seconds until validation is as low as each seed's target."""
        work, seconds = np.where(np.isnan([targets, targets]), math.nan, math.inf)
        for seed, result in enumerate(self.results):
            reached = np.flatnonzero(np.array(result.history.validation) <= targets[seed])
            if reached.size:
                work[seed] = (reached[0] + 1) * self.method.work_per_epoch
                seconds[seed] = result.seconds[reached[0]]
        return work, seconds


@dataclass(repr=False)
class Comparison:
    """Print it, or leave it as a notebook cell's value. `comparison[name]` is an Outcome."""

    outcomes: dict[Any, Outcome]  # the baseline first
    tolerance: float | None = None

    def __getitem__(self, name: Any) -> Outcome:
        return self.outcomes[name]

    @property
    def targets(self) -> np.ndarray:
        """For each seed, the baseline's best validation score plus the tolerance: 1% by default."""
        best = next(iter(self.outcomes.values())).validation
        best = np.where(np.isfinite(best), best, math.nan)
        return best + (0.01 * abs(best) if self.tolerance is None else self.tolerance)

    def conclusion(self) -> str:
        """The best method against the baseline, and against the second best."""
        name, *others = sorted(self.outcomes, key=lambda x: self[x].validation.mean())
        if not np.isfinite(self[name].validation).all():
            return "Every method diverged, with one seed or more."
        sentences = [f"Best on validation: {name} ({spread(self[name].validation, '.4g')})."]
        for rival in dict.fromkeys([next(iter(self.outcomes)), *others[:1]]):
            if rival != name and np.isfinite(self[rival].validation).all():
                sentences.append(self._against(self[name], rival))
        if len(self[name].results) == 1 and len(sentences) > 1:
            sentences.append("One seed can't tell that from chance.")
        for name in (name for name, x in self.outcomes.items() if x.missed_its_gathers):
            sentences.append(f"The runs of {name} ended before their first gather.")
        return " ".join(sentences)

    def _against(self, best: Outcome, name: Any) -> str:
        rival = self[name]
        ratio = rival.work / best.work
        work = "equal work" if ratio == 1 else f"{ratio:.3g} times the work"
        text = f"{name} ({spread(rival.validation, '.4g')}, at {work})."
        if len(best.results) == 1:
            return f"Behind it: {text}"
        gap = rival.validation.mean() - best.validation.mean()
        is_clear = gap > best.validation.std(ddof=1) + rival.validation.std(ddof=1)
        return f"{'Clearly behind' if is_clear else 'Within the spread over seeds'}: {text}"

    def table(self) -> Table:
        """Rows of text, with the header first. A cell is the mean ± the standard deviation."""
        rows = [["method", "rate", "work", "training loss", "validation", "test"]]
        rows[0] += ["work to target", "seconds to target"]
        for name, x in self.outcomes.items():
            scores = [spread(values, ".4g") for values in (x.train_loss, x.validation, x.test)]
            costs = [spread(cost, ".3g", "not reached") for cost in x.cost_to_reach(self.targets)]
            rows.append([str(name), f"{x.lr:g}", str(x.work), *scores, *costs])
        return rows

    def sweep_table(self) -> Table:
        """The first seed's best validation score, for each tuned method at each rate."""
        sweeps = {str(name): x.sweep for name, x in self.outcomes.items() if x.sweep}
        rates = sorted({lr for sweep in sweeps.values() for lr in sweep})
        return [["rate", *sweeps]] + [
            [f"{lr:g}", *(spread([x[lr]], ".4g") if lr in x else "" for x in sweeps.values())]
            for lr in rates
        ]

    def note(self) -> str:
        baseline, base = next(iter(self.outcomes.items()))
        margin = "1%" if self.tolerance is None else f"{self.tolerance:g}"
        cores = "all the cores" if base.results[0].settings["timed"] else "one core"
        has_own_loss = any("loss" in x.method.rain for x in self.outcomes.values())
        return (
            f"Work counts passes over the training rows. The target is the best validation score "
            f"of {baseline}, within {margin}. Each run had {cores}. Seeds: {len(base.results)}."
        ) + " A method with its own loss has that as its training loss." * has_own_loss

    def figure(self) -> Any:
        """A matplotlib Figure: the training loss and the validation score, by work and by time."""
        from minirain.experiments.figures import grid_figure  # only now: matplotlib is slow to load

        views = ("training loss", "work"), ("validation", "work"), ("validation", "seconds")
        return grid_figure([[("", self, *view) for view in views]])

    def __repr__(self) -> str:
        conclusion, note = (textwrap.fill(x, 100) for x in (self.conclusion(), self.note()))
        return f"{conclusion}\n\n{as_text(self.table())}\n\n{note}"

    def _repr_markdown_(self) -> str:
        return (
            f"{escaped(self.conclusion())}\n\n{as_markdown(self.table())}\n\n{escaped(self.note())}"
        )
