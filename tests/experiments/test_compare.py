import math
import re
import subprocess
import sys
import textwrap
from dataclasses import replace
from functools import cache, partial

import joblib
import numpy as np
import psutil
import pytest

from minirain import FM, Rain, nn, optim, teach
from minirain.data import synthetic
from minirain.experiments import Comparison, Method, Outcome, Result, compare
from minirain.gathering import move_past_mean
from minirain.training import History, predict

DATA = synthetic(400)
fm = partial(FM, DATA.n_features, 4)
SGD = Method(fm, optim.SGD, [0.05])
SPLIT = {"rule": move_past_mean, "split_rows": True}
quickly = partial(compare, data=DATA, work=4, batch_size=70, seeds=1, n_jobs=1)

# One step of SGD on (w − 1)² from w = 0 is exact at a rate of 0.5, and diverges past 1.
ONES = np.ones((4, 1)), np.ones(4)


def one_weight(seed):
    model = nn.Linear(1, 1, bias=False).astype(np.float64)
    model.weight.data[...] = 0
    return model


def tuned(rates, **options):
    method = Method(one_weight, optim.SGD, rates)
    return compare({"a": method}, (ONES, ONES), 2, seeds=1, n_jobs=1, **options)["a"]


@pytest.mark.parametrize(
    ("rates", "tried"),
    [
        ([0.25, 0.5, 0.9], [0.25, 0.5, 0.9]),
        ([0.005, 0.05], [0.005, 0.05, 0.5, 5]),
        ([5, 50], [0.05, 0.5, 5, 50]),
    ],
)
def test_the_grid_grows_until_its_best_is_inside(rates, tried):
    outcome = tuned(rates)
    assert outcome.lr == 0.5 and sorted(outcome.sweep) == tried
    assert outcome.validation.tolist() == [0]


def test_a_best_rate_that_stays_at_the_edge_gets_a_warning():
    with pytest.warns(UserWarning, match="a, 1e-06, is still at the grid's edge"):
        tuned([1e-13, 1e-12])


def test_a_grid_whose_rates_all_tie_grows_on_both_sides():
    outcome = tuned([0.0005, 0.005], metric=lambda predictions, _: float(predictions[0] < 0.9))
    assert outcome.validation.tolist() == [0] and min(outcome.sweep) < 0.0005


def test_tuning_is_never_longer_than_the_run():
    assert tuned([0.1, 0.5, 0.8], tuning_work=50).sweep == tuned([0.1, 0.5, 0.8]).sweep


def test_each_method_has_its_own_rate():
    halved = lambda parameters, lr: optim.SGD(parameters, lr / 2)  # noqa: E731
    plain = Method(one_weight, optim.SGD, [0.25, 0.5])
    found = compare({1: plain, 2: replace(plain, optimizer=halved)}, (ONES, ONES), 2, n_jobs=1)
    assert (found[1].lr, found[2].lr) == (0.5, 1)


def test_the_test_rows_choose_nothing():
    method, other = Method(one_weight, optim.SGD, [0.25, 0.5, 0.9]), (ONES[0], ONES[1] / 2)
    outcome = compare({"a": method}, (ONES, ONES, other), 1, seeds=1, n_jobs=1)["a"]
    assert (outcome.lr, outcome.test.tolist()) == (0.5, [0.5])


def test_every_method_takes_the_same_number_of_steps():
    steps = {}

    def count(name, run):
        steps[name] = sum(sub.optimizer.t for sub in run.sub_models)

    settings = {"one": (1, {}), "copy": (2, {"interval": 1}), "split": (2, SPLIT)}
    methods = {
        name: replace(SGD, n_models=n, rain=rain, on_epoch=partial(count, name))
        for name, (n, rain) in settings.items()
    }
    found = quickly(methods)
    assert steps == dict.fromkeys(methods, 4 * len(DATA.train) // 70)
    assert [(x.epochs, x.work) for x in found.outcomes.values()] == [(4, 4), (2, 4), (4, 4)]


def test_a_result_is_rains_with_the_users_loss_and_metric(device):
    def loss(predictions, labels):
        return ((predictions - labels) ** 4).mean()

    def metric(predictions, labels):
        return np.abs(predictions - labels).mean()

    def make(seed):
        model = fm(seed=seed)
        return model, optim.SGD(model.parameters(), optim.cosine(0.05, steps=4 * 2))

    method = replace(SGD, schedule=optim.cosine, n_models=2, rain=SPLIT)
    outcome = quickly({"a": method}, seeds=2, loss=loss, metric=metric, device=device)["a"]
    rain = Rain(make, 2, loss=loss, metric=metric, seed=1, device=device, **SPLIT)
    run = rain.fit(DATA.train, DATA.validation, 4, 70)
    test = metric(predict(run.model, *DATA.test.inputs), DATA.test.labels)
    assert outcome.validation[0] != outcome.validation[1] == pytest.approx(run.best_score)
    assert outcome.test[1] == pytest.approx(test)
    assert outcome.results[1].train_loss == pytest.approx(np.mean(run.history.losses, axis=1))


def test_timed_runs_give_the_same_scores_and_are_stored_apart(tmp_path):
    method = replace(SGD, schedule=partial(optim.cosine, warm_up_steps=10))
    shared, alone = (quickly({"a": method}, timed=x, folder=tmp_path) for x in (False, True))
    assert alone["a"].validation == pytest.approx(shared["a"].validation)
    assert "all the cores" in alone.note() and "one core" in shared.note()


def by_hand(*curves, n_models=1):
    results = [
        Result({"timed": True}, False, curve, History([], [[x] for x in curve]), 1, min(curve))
        for curve in curves
    ]
    for result in results:
        result.seconds = [10.0 * (i + 1) for i in range(len(result.train_loss))]
    return Outcome(replace(SGD, n_models=n_models), 0.1, len(curves[0]), {}, results)


def test_the_cost_of_reaching_the_baselines_best():
    base, other = by_hand([5, 2.05, 2], [5, 4, 3]), by_hand([2.1, 1, 1], [4, 4, 4], n_models=5)
    found = Comparison({"base": base, "other": other}, tolerance=0.1)
    assert np.array(base.cost_to_reach(found.targets)).tolist() == [[2, 3], [20, 30]]
    assert np.array(other.cost_to_reach(found.targets)).tolist() == [[5, math.inf], [10, math.inf]]
    assert found.table()[1][-2:] == ["2.50 ± 0.71", "25.0 ± 7.1"]
    assert found.table()[2][-2:] == ["not reached"] * 2


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (by_hand([1.0], [1.1]), "other.* Clearly behind: base .* equal work"),
        (by_hand([1.0], [2.9], n_models=5), "Within the spread.* 0.2 times the work"),
        (by_hand([3.0], [3.1]), "base .2.050 ± 0.071.*behind: other .3.050"),
        (by_hand([1.0], [1.1], n_models=5), "other ended before their first gather"),
    ],
)
def test_the_conclusion_claims_no_more_than_the_seeds_show(other, words):
    assert re.search(
        words, Comparison({"base": by_hand([2.0], [2.1]), "other": other}).conclusion()
    )


def test_the_conclusion_says_when_the_second_best_is_as_good():
    outcomes = {"base": by_hand([9], [9]), "a": by_hand([1], [2]), "b": by_hand([1], [2.1])}
    assert re.search("behind: base .*seeds: b ", Comparison(outcomes).conclusion())


def test_there_is_no_target_where_the_baseline_diverged():
    base = by_hand([2.0], [2.0])
    base.results[1].diverged = True
    assert Comparison({"base": base, "other": by_hand([1], [1])}).table()[2][-1] == "n/a"


def test_the_figure_keeps_its_frame_and_its_colours_and_names_stay_text():
    name = "_a $\\x$ <b>|"
    found = Comparison({"base": by_hand([2, 1.5, 1]), name: by_hand([2, 1e4, 1e5])})
    figure = found.figure()
    assert figure._repr_png_() and figure.axes[1].get_ylim()[1] < 4
    (legend,) = figure.legends
    assert [text.get_text() for text in legend.get_texts()] == ["base", name]
    for axes in figure.axes:
        assert [x.get_color() for x in axes.lines] == [x.get_color() for x in legend.get_lines()]
    assert name in str(found) and not set("<$") & set(found._repr_markdown_())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: replace(SGD, rates=[0.1, -1]), "rates"),
        (lambda: replace(SGD, rain=SPLIT), "n_models of 2"),
        (lambda: replace(SGD, rain={"metric": max}), "metric"),
        (lambda: quickly({"five": replace(SGD, n_models=5)}), "one epoch of five"),
        (lambda: replace(SGD, rates=0.1), "a list"),
        (lambda: replace(SGD, model=fm()), "build a new model"),
        (lambda: quickly({"a": replace(SGD, model=cache(fm))}), "a share layers"),
        (lambda: quickly({"a": replace(SGD, n_models=2, rain={"rule": "mean"})}), "a function"),
        (lambda: quickly({"a": SGD}, tolerance="1%"), "tolerance"),
        (lambda: quickly([SGD]), "as a dict"),
        (lambda: quickly({"a": SGD}, data=DATA.train), "validation"),
        (lambda: quickly({"a": SGD}, seeds=0), "seeds"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()


def test_a_sweep_takes_a_metric_and_seeds_and_a_huge_loss_has_diverged():
    def worst(predictions, labels):
        return np.abs(predictions - labels).max()

    with pytest.warns(UserWarning, match="edge"):
        sweep = teach.sweep(fm, optim.SGD, [0.01, 0.05], DATA, 4, 70, metric=worst, seeds=2)
    scores = quickly({"a": SGD}, metric=worst, seeds=2)["a"].validation
    assert sweep.scores[0.05] == scores.mean() != scores[0]
    # At this rate the loss is 1, then 3e24: finite, and no better for that.
    assert tuned([0.25, 0.5, 8.66e11]).sweep[8.66e11] == math.inf


@pytest.mark.filterwarnings("error:The workers")
def test_processes_and_a_cluster_give_the_result_of_this_process():
    distributed = pytest.importorskip("distributed")

    def histories(n_jobs):
        methods = {"a": SGD, "b": replace(SGD, n_models=2, rain=SPLIT)}
        return [x.results[0].history for x in quickly(methods, n_jobs=n_jobs).outcomes.values()]

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        on_cluster = histories(-1)
    assert on_cluster == histories(2) == histories(1)


def test_workers_end_with_their_parent():
    script = """
        import os, time
        from minirain import FM, optim
        from minirain.data import synthetic
        from minirain.experiments import Method, compare

        def stall(run):
            os.write(1, b"%d\\n" % os.getpid())
            time.sleep(100)

        data = synthetic(100)
        method = Method(lambda seed: FM(data.n_features, 2), optim.SGD, [0.1], on_epoch=stall)
        compare({"a": method}, data, seeds=2, n_jobs=2)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        workers = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.kill()
    _, alive = psutil.wait_procs(workers, timeout=20)
    alive = [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE]
    for worker in alive:
        worker.kill()
    assert not alive
