"""A study's results as tables, each a list of rows of text with the header first."""

from collections.abc import Callable

from minirain.experiments.jobs import Cell
from minirain.experiments.measures import acc, roughness, spread
from minirain.experiments.paper import Published
from minirain.experiments.study import Study
from minirain.models import MODELS

Table = list[list[str]]
Columns = dict[str, Callable[[Cell], str]]


def by_cell(study: Study, columns: Columns) -> Table:
    rows = [["model", "optimizer", *columns]]
    for cell in study.cells:
        texts = [text(cell) if cell in study.rates else "diverged" for text in columns.values()]
        rows.append([MODELS[cell.model], cell.optimizer_name, *texts])
    return rows


def gain(
    study: Study,
    variant: str,
    baseline: str = "plain",
    measure: str = "train_loss",
    epochs: tuple[int | None, int | None] = (None, None),
) -> Callable[[Cell], str]:
    """Eq. 9, between runs of the same seed."""

    def text(cell: Cell) -> str:
        curves = (study.values(cell, name, measure) for name in (variant, baseline))
        gains = [acc(own, plain, *epochs) for own, plain in zip(*curves, strict=True)]
        return spread(gains, 1) + _mark(study, cell, variant, baseline)

    return text


def test_rmse(study: Study, variant: str) -> Callable[[Cell], str]:
    return lambda cell: (
        spread(study.values(cell, variant, "test_rmse"), 3) + _mark(study, cell, variant)
    )


def _mark(study: Study, cell: Cell, *variants: str) -> str:
    return "*" * any(any(study.values(cell, variant, "diverged")) for variant in variants)


def _from_paper(paper: Published | None, title: str, index: int, digits: int) -> Columns:
    if paper is None:
        return {}
    return {title: lambda cell: f"{paper.cells[cell.model, cell.optimizer][index]:.{digits}f}"}


def acc_table(study: Study, paper: Published | None) -> Table:
    """The paper's Table 2 or 3. A shorter run is labelled with its own numbers of epochs."""
    last = study.cells[0].size.epochs
    early = 25 if last >= 100 else max(last // 4, 1)
    ours = {
        f"{early}ACC": (early, early),
        f"{last}ACC": (last, last),
        f"{early}/{last}ACC": (early, last),
    }
    columns: Columns = {"rate": lambda cell: f"{study.rates[cell]:g}"}
    for index, (title, epochs) in enumerate(ours.items()):
        columns[title] = gain(study, "rain", epochs=epochs)
        columns |= _from_paper(paper, f"paper's {('25', '100', '25/100')[index]}ACC", index, 1)
    return by_cell(study, columns)


def rmse_table(study: Study, paper: Published | None) -> Table:
    columns: Columns = {v.name: test_rmse(study, v.name) for v in study.variants}
    columns |= _from_paper(paper, "paper's plain", 3, 3) | _from_paper(paper, "paper's Rain", 4, 3)
    return by_cell(study, columns)


def gain_table(study: Study, baseline: str, measure: str) -> Table:
    names = [v.name for v in study.variants if v.name not in (baseline, "plain")]
    return by_cell(study, {name: gain(study, name, baseline, measure) for name in names})


def roughness_table(study: Study) -> Table:
    def column(name: str) -> Callable[[Cell], str]:
        return lambda cell: spread(list(map(roughness, study.values(cell, name, "train_loss"))), 2)

    return by_cell(study, {v.name: column(v.name) for v in study.variants if v.length == 1})


def sweep_table(study: Study) -> Table:
    rates = sorted({lr for scores in study.sweeps.values() for lr in scores})
    rows = [["model", "optimizer", *(f"{lr:g}" for lr in rates)]]
    for cell, scores in study.sweeps.items():
        texts = {lr: "diverged" if x is None else f"{x:.3f}" for lr, x in scores.items()}
        rows.append([MODELS[cell.model], cell.optimizer_name, *(texts.get(lr, "") for lr in rates)])
    return rows
