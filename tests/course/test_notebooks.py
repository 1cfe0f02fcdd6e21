"""Run every lesson in an empty folder, and then check what its prose says of the results."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "tutorials").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

# Evaluated in the lesson's own namespace, once it has run.
CLAIMS = {
    "01": ["(w.grad, b.grad) == (12, 4)", "gradient_of_a([out, s, d]) == 6"],
    "02": [
        "results[0][2] > 5 and max(results[1][2], results[2][2]) < 1.01 * results[3][2]",
        "mini.run.best_score < full.run.best_score - 0.1",
    ],
    "03": [
        "tuned[0].final_loss < tuned[1].final_loss < sgd.final_loss / 200 < tuned[2].final_loss",
        "7 < runners[0].final_loss / runners[1].final_loss < 10",
        "all(abs(row[1] - row[3]) < 0.012 for row in rows[:-1]) and np.isnan(rows[-1][1])",
    ],
    "04": [
        "adaptive.lr == 0.02 and adaptive.run.best_score < heavy.run.best_score",
        "np.median(step_size[counts[seen] == 1]) > 100 * step_size.min()",
    ],
    "05": [
        "rmsprop.final_loss < 0.001 and adagrad.final_loss > 1",
        "np.allclose(abs(bouncing.path[-3:]), 0.25, atol=0.02)",
        "abs(sweeps[0].run.best_score - sweeps[1].run.best_score) < 0.005",
    ],
    "06": [
        "[one.final_loss < 0.002 for one in runners] == [False, True, False, False, True]",
        "0.14 < np.mean(g[g > 0] < 1e-4) < 0.2",
    ],
    "07": ["sweeps[0].run.best_score < sweeps[0.3].run.best_score < sweeps[0.7].run.best_score"],
    "08": ["rows[1][1] > 0.8 and abs(rows[2][1] - rows[3][1]) < 0.02"],
    "09": [
        "np.allclose(run.history.losses, by_hand, rtol=1e-4)",
        "abs(1 - min(run.history.train_loss) / plain_losses.mean()) < 0.01",
        "max(spreads['Rain without dropout'][2:]) < 1e-6 < spreads['Rain'][3]",
        "too_good[-1] < afresh < 0.9 * plain_losses.mean()",
    ],
    "10": [
        "LR == 0.003 and max(abs(gains(plain_again, plain))) < 3",
        "abs(gains(paper, plain).mean()) < 3",
        "8 < gains(alone, plain).mean() < gains(past, plain).mean() < gains(longer, plain).mean()",
        "np.mean(list(map(test_rmse, past))) > np.mean(list(map(test_rmse, plain)))",
    ],
}


def problems(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [x for x in outputs if x.output_type == "error" or x.get("name") == "stderr"]


@each_notebook
def test_a_lesson_runs_alone_and_its_claims_hold(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    claims = CLAIMS.get(path.name[:2], [])
    notebook.cells += [nbformat.v4.new_code_cell(f"assert {claim}") for claim in claims]
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert not [x for x in problems(notebook) if "Warning" in x.get("text", "")]


@each_notebook
def test_a_saved_lesson_reads_as_a_page(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert path.stat().st_size < 1_000_000
    assert not problems(notebook)
    text = path.read_text(encoding="utf-8")
    assert not re.search(r"[\s\"'](/home|/tmp|/Users|/work)/", text)
    for link in re.findall(r"\]\(([\w./-]+\.(?:ipynb|md|py))\)", text):
        assert (path.parent / link).exists()
