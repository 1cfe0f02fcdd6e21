"""The Markdown report of `minirain reproduce`, with its figures."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from minirain.data import Data
from minirain.experiments import figures, tables
from minirain.experiments.paper import Published, published_for
from minirain.experiments.settings import INTERVAL, N_MODELS, SIZES
from minirain.experiments.study import Study
from minirain.models import MODELS


def write_report(folder: Path, studies: Sequence[tuple[Data, Study]]) -> Path:
    first = studies[0][1]
    as_printed = first.cells[0].as_printed
    size = first.cells[0].size
    shapes = {(x.dim, x.hidden, x.rows): name for name, x in SIZES.items()}
    setting = shapes.get((size.dim, size.hidden, size.rows), "custom")
    blocks = [
        "# Reproducing Rain",
        f"Setting: **{setting}**, with {size.epochs} epochs. Rain has {N_MODELS} sub-models, and "
        f"the paper's rule gathers them every {INTERVAL} epochs. Equations and dropout are "
        f"{'exactly as the paper prints them' if as_printed else 'by the usual conventions'}. "
        f"Seeds: {first.n_seeds}; with more than one, a cell is the mean ± the standard deviation. "
        "A * marks a run that diverged part of the way. `runs/` has every history.",
        _markdown(
            [["variant", "meaning", "work"]]
            + [[v.name, v.label, f"{v.work}×"] for v in first.variants]
        ),
        "## Table 1: the data",
        _markdown(_data_table([data for data, _ in studies])),
    ]
    for number, (data, study) in enumerate(studies, 1):
        blocks += _section(data, study, folder, f"data{number}")
    path = folder / "report.md"
    path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    return path


def _rows(data: Data) -> int:
    return len(data.train) + len(data.validation) + len(data.test)


def _data_table(sources: list[Data]) -> tables.Table:
    rows = [["data", "rows", "fields", "features in training", "paper's rows; features"]]
    for data in sources:
        paper = published_for(_rows(data))
        theirs = f"{paper.name}: {paper.rows:,}; {paper.features:,}" if paper else "not in it"
        counts = (f"{count:,}" for count in (_rows(data), data.n_fields, data.n_features))
        rows.append([_plain(data.name), *counts, theirs])
    return rows


def _section(data: Data, study: Study, folder: Path, prefix: str) -> Iterator[str]:
    paper, cell = published_for(_rows(data)), study.cells[0]
    names, epochs = [variant.name for variant in study.variants], cell.size.epochs

    def image(name: str, figure: Figure) -> str:
        figure.savefig(folder / f"{prefix}-{name}.png", dpi=110)
        return f"![{name}]({prefix}-{name}.png)"

    yield f"## {_plain(data.name)}"
    yield f"{cell.size.describe(cell.data)}." + (
        " The paper's cells are for all the rows, at its own sizes." if paper else ""
    )
    if abs(data.train.labels).max() > 1:
        yield "The labels were scaled to run from -1 to 1, and the results are on that scale."
    if "rain" in names:
        yield f"### {f'Table {paper.table}: ' if paper else ''}the gain in training loss (eq. 9), %"
        yield _markdown(tables.acc_table(study, paper))
    yield "### Table 4: test RMSE of the model that was best on validation"
    yield _markdown(tables.rmse_table(study, paper))
    for model in dict.fromkeys(cell.model for cell in study.rates):
        title = f"{_figure_number(paper, model)}{MODELS[model]} on {data.name}, first seed"
        yield image(model, figures.paper_figure(study, model, title))

    for heading, baseline, measure in [
        (f"{epochs}ACC of every variant", "plain", "train_loss"),
        ("The same, measured afresh after each epoch with dropout off", "plain", "fresh_loss"),
        (f"At equal work: against one model given {N_MODELS}× the steps", "longer", "train_loss"),
    ]:
        if baseline in names and len(names) > 1:
            yield f"### {heading}, %"
            yield _markdown(tables.gain_table(study, baseline, measure))
    yield image("by-epoch", figures.grid_figure(study, f"{data.name}: loss by epoch"))
    yield image("afresh", figures.grid_figure(study, f"{data.name}: loss afresh", "fresh_loss"))
    yield image("by-work", figures.grid_figure(study, f"{data.name}: loss by work", by_work=True))
    yield "### Oscillation: how far an epoch's loss is from the middle of its neighbours', %"
    yield _markdown(tables.roughness_table(study))
    if study.sweeps:
        yield f"### The sweep: validation RMSE within {cell.size.sweep_epochs} epochs, by rate"
        yield _markdown(tables.sweep_table(study))


def _figure_number(paper: Published | None, model: str) -> str:
    return f"Figure {paper.figures[model]}: " if paper else ""


def _markdown(table: tables.Table) -> str:
    header, *rows = (f"| {' | '.join(row)} |".replace("*", r"\*") for row in table)
    return "\n".join([header, "|---" * len(table[0]) + "|", *rows])


def _plain(text: str) -> str:
    """A user's file name, with nothing in it that Markdown would act on."""
    return re.sub(r"[^\w .,()-]|_", lambda match: f"&#{ord(match[0])};", text)
