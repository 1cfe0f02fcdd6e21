"""The Markdown report of `minirain reproduce`, with its figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from minirain.data import Data
from minirain.experiments.comparison import Comparison
from minirain.experiments.figures import by_cell, grid_figure
from minirain.experiments.measures import acc, roughness
from minirain.experiments.paper import published_for
from minirain.experiments.settings import Cell, cell_name
from minirain.experiments.text import Table, as_markdown, escaped, spread
from minirain.picture import Picture


@dataclass
class Findings:
    data: Data
    size: str
    shared: dict[Cell, Comparison]  # the paper's protocol: Rain has the rate of plain training
    tuned: dict[Cell, Comparison]  # every method has its own

    @property
    def n_rows(self) -> int:
        return len(self.data.train) + len(self.data.validation) + len(self.data.test)


def write_report(folder: Path, findings: Sequence[Findings], epochs: int, as_printed: bool) -> Path:
    reading = "exactly as the paper prints them" if as_printed else "by the usual conventions"
    blocks = ["# Reproducing Rain", *(text for x in findings for text in _conclusion(x))]
    blocks.append(
        f"Equations and dropout are {reading}. Scores are RMSEs; labels beyond ±1 are first scaled "
        "to that range. With several seeds, a cell is the mean ± the standard deviation. `runs/` "
        "has every history."
    )
    for number, found in enumerate(findings, 1):
        for i, block in enumerate(_section(found, epochs)):
            if isinstance(block, Picture):
                block.savefig(folder / f"data{number}-{i}.png", dpi=110)
                block = f"![curves](data{number}-{i}.png)"
            blocks.append(as_markdown(block) if isinstance(block, list) else block)
    path = folder / "report.md"
    path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    return path


def _gains(pair: Comparison, k_rain: int | None = None, k_plain: int | None = None) -> list[float]:
    """Eq. 9, between runs of the same seed."""
    plain, rain = (x.results for x in pair.outcomes.values())
    return [
        np.inf if a.diverged or b.diverged else acc(a.train_loss, b.train_loss, k_rain, k_plain)
        for a, b in zip(rain, plain, strict=True)
    ]


def _conclusion(found: Findings) -> Iterator[str]:
    name, gains = escaped(found.data.name), [np.mean(_gains(x)) for x in found.shared.values()]
    if gains := [gain for gain in gains if np.isfinite(gain)]:
        yield (
            f"**On {name}, the paper's Rain lowers the training loss by {min(gains):.1f}% to "
            f"{max(gains):.1f}%, for five times the work.** The paper reports 20% to 100%. In a "
            "short or noisy run, the lowest of five losses gains by luck alone: the variant "
            "`apart`, five that never gather, shows how much."
        )
    yield f"On {name}, with every method at its own rate:"
    lines = (f"{cell_name(cell)}. {x.conclusion()}" for cell, x in found.tuned.items())
    yield "\n".join(f"- {escaped(line)}" for line in lines)


def _section(found: Findings, epochs: int) -> Iterator[str | Table | Picture]:
    data, paper = found.data, published_for(found.n_rows)
    yield f"## {escaped(data.name)}"
    yield (
        f"It has {found.n_rows:,} rows, {data.n_fields} fields and {data.n_features:,} features. "
        f"These runs have {found.size}."
    ) + (f" The paper's cells are for {paper.name} at its own sizes." if paper else "")
    if found.shared:
        yield "### The paper's protocol, in which Rain has the rate of plain training"
        yield (
            "kACC (eq. 9) is the percentage by which Rain's lowest training loss in k epochs is "
            "below plain training's. In j/kACC, Rain has j epochs and plain training k. Roughness "
            "is how far an epoch's loss is from the middle of its neighbours', in percent."
        )
        yield from _papers_tables(found, epochs)
        for y in ("training loss", "fall in training loss"):
            yield grid_figure(by_cell(found.shared, y, "epoch"), f"{data.name}: {y}")
    yield "### Every method at its own rate"
    yield escaped(next(iter(found.tuned.values())).note())
    for y in ("validation", "training loss"):
        yield grid_figure(by_cell(found.tuned, y, "work"), f"{data.name}, by work", "RMSE")
    for cell, comparison in found.tuned.items():
        yield from (f"#### {cell_name(cell)}", comparison.table())
        if len(sweeps := comparison.sweep_table()) > 1:
            yield from ("The best validation RMSE at each rate that was tried:", sweeps)


def _papers_tables(found: Findings, last: int) -> tuple[Table, Table]:
    """Its Table 2 or 3, and its Table 4. A shorter run is labelled with its own epochs."""
    paper, early = published_for(found.n_rows), 25 if last >= 100 else max(last // 4, 1)
    windows = (early, early), (last, last), (early, last)
    gains = [["", "rate", f"{early}ACC", f"{last}ACC", f"{early}/{last}ACC"]]
    errors = [["", "test RMSE, plain", "test RMSE, Rain", "roughness, plain", "roughness, Rain"]]
    if paper:
        gains[0] += ["paper's 25ACC", "paper's 100ACC", "paper's 25/100ACC"]
        errors[0] += ["paper's RMSE, plain", "paper's RMSE, Rain"]
    for cell, pair in found.shared.items():
        both = list(pair.outcomes.values())
        theirs = [spread([x], ".4g") for x in paper.cells.get(cell, [np.nan] * 5)] if paper else []
        ours = [spread(_gains(pair, *lengths), ".1f") for lengths in windows]
        gains.append([cell_name(cell), f"{both[0].lr:g}", *ours, *theirs[:3]])
        tests = [spread(x.test, ".3f") for x in both]
        rough = [spread([roughness(r.train_loss) for r in x.results], ".2f") for x in both]
        errors.append([cell_name(cell), *tests, *rough, *theirs[3:]])
    return gains, errors
