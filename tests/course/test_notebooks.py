"""Run every lesson in an empty folder, and then check what its prose says of the results."""

import os
import re

import lessons
import nbformat
import pytest
from lessons import LESSONS, TUTORIALS, code_cells, errors, read, shown

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
REFRESH = "Run `python tests/course/lessons.py`, and read the prose against the new outputs."

# Evaluated in the lesson's own namespace, once it has run.
HELPERS = "def best_of(sweep): return sweep.scores[sweep.lr]"
CLAIMS = {
    "01": ["(names['w'].grad, names['b'].grad) == (12, 4)", "gradient_of_a([out, s, d]) == 6"],
    "02": [
        "results[0][2] > 5 and max(results[1][2], results[2][2]) < 1.01 * results[3][2]",
        "best_of(few) < best_of(whole) / 4",
        "best_of(mini) < best_of(full) - 0.1",
    ],
    "03": [
        "tuned[0].final_loss < tuned[1].final_loss < sgd.final_loss / 200 < tuned[2].final_loss",
        "15 < ends['SGDM'][0.0019] / ends['SGDM'][0.0018] < 25 and runners[1].lr == 0.0019",
        "runners[1].final_loss < min(ends['SGD'].values())",
        "4 <= on_real[0].lr / on_real[1].lr <= 20",
        "abs(best_of(on_real[0]) - best_of(on_real[1])) < 0.04",
        "all(abs(row[1] - row[3]) < 0.012 for row in rows[:-1]) and np.isnan(rows[-1][1])",
    ],
    "04": [
        "best_of(on_real[1]) > best_of(on_real[0])",
        "adaptive.lr == 0.02 and best_of(adaptive) < best_of(heavy) - 0.005",
        "np.median(step_size[counts[seen] == 1]) > 100 * step_size.min()",
    ],
    "05": [
        "rmsprop.final_loss < 0.001 and adagrad.final_loss > 1",
        "np.allclose(abs(bouncing.path[-3:]), 0.25, atol=0.02)",
        "0 < best_of(on_real[0]) - best_of(on_real[1]) < 0.06 and on_real[1].lr < on_real[0].lr",
        "abs(best_of(sweeps[0]) - best_of(sweeps[1])) < 0.005",
    ],
    "06": [
        "[one.final_loss < 0.002 for one in runners] == [False, True, False, False, True]",
        "0.14 < np.mean(g[g > 0] < 1e-4) < 0.2",
        "np.ptp(list(map(best_of, on_real))) < 0.08",
        "max(map(best_of, sweeps[2:])) < min(map(best_of, sweeps[:2])) - 0.005",
    ],
    "07": [
        "abs(best_of(sweeps[0]) - best_of(sweeps[0.3])) < 0.006",
        "best_of(sweeps[0.7]) > best_of(sweeps[0]) + 0.015",
    ],
    "08": ["rows[1][1] > 0.8 and 0 < rows[2][1] - rows[3][1] < 0.04"],
    "09": [
        "np.allclose(run.history.losses, by_hand, rtol=1e-4)",
        "abs(1 - min(run.history.train_loss) / plain_losses.mean()) < 0.015",
        "max(no_dropout_spreads[2:]) < 1e-6 < run_spreads[3]",
        "too_good[-1] < recomputed < 0.9 * plain_losses.mean()",
    ],
    "10": [
        "max(abs(acc_of(np.roll(plain.train_loss, 1)))) < 6",
        "all(abs(acc_of(x.train_loss).mean()) < 4 for x in first.outcomes.values())",
        "min(gains := [acc_of(x.train_loss).mean() for x in second.outcomes.values()]) > 7",
        "gains[3] > gains[0] - 3 and gains[0] > 12",
        "all(x.test.mean() > plain.test.mean() for x in second.outcomes.values())",
        "not any((curves['Adam, one model'] > x).any() for x in curves.values())",
        "all(0.7 < size * x / noise[1] < 1.4 for size, x in noise.items())",
        "by_size[1][2] < by_size[0][2] / 2 and by_size[4][2] > by_size[3][2] / 2",
        "third['two, rows split'].test.mean() > plain.test.mean()",
        "third['five, rows split'].test.mean() > plain.test.mean() + 0.01",
    ],
    "11": [
        "all(abs(measured / predicted - 1) < 0.05 for _, predicted, measured in floors)",
        "all(np.mean(x) < np.mean(final['constant']) - 0.04 for x in [*final.values()][1:])",
        "scores['warm-up and cosine'][0.08] < scores['cosine'][0.08] - 0.05",
        "abs(np.mean(averaged) - np.mean(final['WSD'])) < 0.04",
        "np.allclose(left['AdamW'], 0.5, atol=0.07) and np.ptp(left['Adam with L2']) > 0.9",
        "clipped.final_loss < plain.final_loss / 1000",
    ],
    "12": [
        "min(np.hypot(*one.path[-1]) for one in runners) > 5",
        "np.allclose([row[2] for row in landings], [(0, 0), (1, 1), (0, 0)], atol=1e-4)",
        "all(0.9 < np.median(x[-5:]) * lr / 2 < 1.1 for lr, x in zip(runs, sharp.values()))",
        "np.diff(runs[0.7][1][:300]).max() < 0 < np.diff(runs[0.7][1]).max()",
        "max(both['SAM']) < 0.7 * max(both['SGD'])",
        "abs(np.mean(results[0][3:]) - np.mean(results[1][3:])) < 0.015",
    ],
    "13": [
        "spectra['Adam'][-5] < 0.2",
        "0.65 < min(values['steps: 5'][:-1]) and max(values['steps: 5']) < 1.25",
        "all(np.mean(test_losses[x]) < min(test_losses['AdamW']) for x in ('Muon', 'Shampoo'))",
        "abs(np.mean(test_losses['Muon']) - np.mean(test_losses['AdamW, longer'])) < 0.05",
        "min(test_losses['Lion']) > max(test_losses['AdamW'])",
    ],
    "14": [
        "np.allclose(*losses.values(), rtol=1e-4) and np.allclose(*curves.values(), rtol=1e-2)",
        "adagrad.loops().count('for ') == 1 and clip_with_maximum.loops().count('for ') == 2",
        "'for slot' in update and 'for slot' not in adam_step.loops()",
    ],
}


def run_lesson(path):
    cells = code_cells(read(path))
    left_out = set() if os.environ.get("MINIRAIN_REPEAT_ALL") else {"slow"}
    repeated = [i for i, x in enumerate(cells) if not left_out & {*x.metadata.get("tags", [])}]
    claims = [HELPERS, *(f"assert {claim}, {claim!r}" for claim in CLAIMS[path.name[:2]])]
    return lessons.execute_and_repeat([*cells, *map(nbformat.v4.new_code_cell, claims)], repeated)


@pytest.fixture(scope="module")
def lesson_runs(request):
    """All the selected lessons, side by side."""
    items = [x for x in request.session.items if "lesson_runs" in x.fixturenames]
    paths = [item.callspec.params["path"] for item in items][::-1]  # the slow ones first
    return dict(zip(paths, lessons.in_parallel(run_lesson, paths), strict=True))


@each_lesson
def test_a_lesson_runs_its_claims_hold_and_its_cells_can_run_again(path, lesson_runs):
    cells, changed = lesson_runs[path]
    assert not errors(cells)
    assert not changed
    for saved, fresh in zip(code_cells(read(path)), cells, strict=False):
        if re.search(r"teach\.(source|check)\(", saved.source) or "for i0 in" in str(shown(saved)):
            assert shown(saved) == shown(fresh), REFRESH


@each_lesson
def test_a_saved_lesson_reads_as_a_page(path):
    cells = code_cells(read(path))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert path.stat().st_size < 1_000_000
    assert not errors(cells)
    text = path.read_text(encoding="utf-8")
    assert not re.search(r"[\s\"'](/home|/tmp|/Users|/work)/", text)
    for link in re.findall(r"\]\(([\w./-]+\.(?:ipynb|md|py))\)", text):
        assert (path.parent / link).exists()


def test_the_index_is_the_readmes_list_of_all_the_lessons():
    (cell,) = read(TUTORIALS / "index.ipynb").cells
    assert cell.source == lessons.index().cells[0].source, REFRESH
    assert re.findall(r"\]\((\d.*?)\)", cell.source) == [path.name for path in LESSONS]
