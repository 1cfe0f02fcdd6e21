"""The checker, against the solutions, other right answers, and solutions spoiled on purpose."""

import ast
import json
import re
from copy import deepcopy
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from minirain import optim, teach
from minirain.rain import copy_winner
from minirain.teach.checker import EXERCISES

TUTORIALS = Path(__file__).parents[2] / "tutorials"
SOLUTIONS = (TUTORIALS / "solutions.py").read_text(encoding="utf-8")
CELLS = {
    match[1]: (match[2], "".join(cell["source"]))
    for path in sorted(TUTORIALS.glob("*.ipynb"))
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]
    if "raise NotImplementedError\n" in "".join(cell["source"])
    and (match := re.search(r'teach\.check\("(\w+)", (\w+)\)', "".join(cell["source"])))
}


def solution(exercise, *edits):
    """The solution, with each (old, new) replacement made in its source."""
    name, namespace = CELLS[exercise][0], {}
    exec(SOLUTIONS, namespace)
    node = next(node for node in ast.parse(SOLUTIONS).body if getattr(node, "name", "") == name)
    text = ast.get_source_segment(SOLUTIONS, node)
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    if edits:
        exec(text, namespace)
    return namespace[name]


def test_the_lessons_set_every_exercise():
    assert CELLS.keys() == EXERCISES.keys()


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_passes_and_the_blank_cell_does_not_raise(name):
    assert teach.check(name, solution(name))
    namespace = {}
    exec("from minirain import operation, optim, teach\n" + CELLS[name][1], namespace)
    blank = namespace[CELLS[name][0]]
    assert "not attempted" in teach.check(name, blank).message
    for setting, value in vars(blank).items():
        if isinstance(value, int | float) and not setting.startswith("_"):
            assert getattr(solution(name), setting) == value


class TorchStyleMomentum(optim.Optimizer):
    def rule(self, theta, g, buffer):
        buffer = 0.9 * buffer + g
        return theta - self.lr * buffer, buffer


class HeavyBall(optim.Optimizer):
    def rule(self, theta, g, previous):
        return theta - self.lr * g + 0.9 * (theta - previous) * (self.t > 1), theta


class InPlaceAdaGrad(optim.Optimizer):
    def rule(self, theta, g, v):
        v += g * g
        theta -= self.lr * g / (v**0.5 + 1e-10)
        return theta, v


class UnbiasedAdam(optim.Optimizer):
    def rule(self, theta, g, v_hat, m_hat):
        m_hat = m_hat + 0.1 / (1 - 0.9**self.t) * (g - m_hat)
        v_hat = v_hat + 0.001 / (1 - 0.999**self.t) * (g * g - v_hat)
        return theta - m_hat / (1e-8 + v_hat**0.5) * self.lr, v_hat, m_hat


class SlowWeights(optim.Optimizer):
    def rule(self, theta, g, slow):
        slow, fast = theta.copy() if self.t == 1 else slow, theta - self.lr * g
        return (fast, slow) if self.t % 5 else (0.6 * slow + 0.4 * fast,) * 2


class OwnStep(optim.Optimizer):
    def step(self):
        for p in self.params:
            p.data = p.data - self.lr * p.grad


def replace_whole(sub_models, number):
    winner = min((sub.loss, i) for i, sub in enumerate(sub_models) if np.isfinite(sub.loss))[1]
    sub_models[:] = [deepcopy(sub_models[winner]) for _ in sub_models]
    return winner


@pytest.mark.parametrize(
    "name, answer",
    [
        *optim.OPTIMIZERS.items(),
        ("sgd", OwnStep),
        ("sgdm", TorchStyleMomentum),
        ("sgdm", HeavyBall),
        ("adagrad", InPlaceAdaGrad),
        ("adam", UnbiasedAdam),
        ("lookahead", SlowWeights),
        ("softplus", lambda x: (np.log(1 + np.exp(x)), lambda grad: grad / (1 + np.exp(-x)))),
        ("stable_rate", lambda x: len(x) / np.linalg.norm(x, 2) ** 2),
        ("pairs", lambda vectors: sum(a @ b for a, b in combinations(vectors, 2))),
        ("embedding_gradient", lambda ids, grad, n: np.float32(np.eye(n)[ids].T @ grad)),
        ("gather", copy_winner),
        ("gather", replace_whole),
    ],
)
def test_other_right_answers_pass(name, answer):
    verdict = teach.check(name, answer)
    assert verdict, verdict


NO_M_HAT, NO_V_HAT = (" / (1 - self.beta1**self.t)", ""), (" / (1 - self.beta2**self.t)", "")
INSIDE = ("(np.sqrt(v_hat) + self.eps)", "np.sqrt(v_hat + self.eps)")
SPOILED = [
    ("sgd", ["sign"], ("theta - ", "theta + ")),
    ("sgd", ["no rate"], ("self.lr * ", "")),
    ("weight_decay", ["plain"], (" + self.decay * theta", "")),
    ("sgdm", ["sign"], ("theta + m", "theta - m")),
    ("sgdm", ["forgets"], ("m = self", "new = self"), ("theta + m", "theta + new")),
    ("sgdm", ["stale"], ("m = self", "new = self"), ("+ m, m", "+ m, new")),
    ("sgdm", ["averaged"], ("self.lr", "(1 - self.momentum) * self.lr")),
    ("sgdm", ["never fades"], ("self.momentum * ", "")),
    ("nesterov", ["plain"], ("+ self.momentum * m - self.lr * g", "+ m")),
    ("lookahead", ["t ahead"], ("self.t %", "(self.t + 1) %")),
    ("adagrad", ["forgets"], ("v + g**2", "g**2")),
    ("adagrad", ["no root"], ("np.sqrt(v)", "v")),
    ("adagrad", ["no square"], ("g**2", "g")),
    ("adagrad", ["no eps"], (" + self.eps", "")),
    ("adagrad", ["eps inside"], ("(v) + self.eps)", "(v + self.eps))")),
    ("adagrad_norm", ["plain"], ("np.sum(g**2)", "g**2")),
    ("rmsprop", ["weights swapped"], ("0.9", "0.1")),
    ("rmsprop", ["unweighted"], ("(1 - self.alpha) * ", "")),
    ("rmsprop", ["sign", "eps inside"], ("(v) + self.eps)", "(v + self.eps))"), ("a - s", "a + s")),
    ("adadelta", ["eps outside"], (" + self.eps)", ") + self.eps)"), ("np.sqrt", "(np.sqrt")),
    ("adabound", ["plain"], ("np.clip(step_size, lower, upper)", "step_size")),
    ("adabound", ["t ahead"], ("self.t", "(self.t + 1)")),
    ("adam", ["no correction"], NO_M_HAT, NO_V_HAT),
    ("adam", ["m uncorrected"], NO_M_HAT),
    ("adam", ["v uncorrected"], NO_V_HAT),
    ("adam", ["eps inside"], INSIDE),
    ("adam", ["eps inside", "no correction"], INSIDE, NO_M_HAT, NO_V_HAT),
    ("adam", ["betas swapped"], ("0.9, 0.999", "0.999, 0.9")),
    ("adam", ["t ahead"], ("self.t", "(self.t + 1)")),
    ("adam", ["keeps corrected"], ("), m, v", "), m_hat, v_hat")),
    ("adam", ["forgets"], ("), m, v", "), 0 * m, 0 * v")),
    ("amsgrad", ["plain"], ("np.maximum(peak, ", "(")),
    ("radam", ["plain"], ("rho <= 5", "False"), (" * r * ", " * ")),
    ("softplus", ["no_chain"], ("grad * ", "")),
    ("softplus", ["sign"], ("grad * ", "-grad * ")),
    ("hypot", ["swapped"], ("* b / h", "* (a) / h"), ("* a / h", "* b / h")),
    ("stable_rate", ["flattest"], (".max()", ".min()")),
    ("stable_rate", ["double"], ("2 * X.T", "X.T")),
    ("stable_rate", ["half"], ("return 2", "return 1")),
    ("stable_rate", ["sum"], (" / len(X)", "")),
    ("dropout", ["unscaled"], (" / (1 - p)", "")),
    ("dropout", ["wrong_share"], ("(1 - p)", "p")),
    ("dropout", ["inverted"], ("* kept", "* ~kept")),
    ("dropout", ["always"], (" if training else x", "")),
    ("batch_norm", ["rows"], ("axis=0", "axis=1, keepdims=True")),
    ("batch_norm", ["unbiased"], ("var(axis=0", "var(axis=0, ddof=1")),
    ("batch_norm", ["eps_outside"], ("np.sqrt(x.var", "(x.std")),
    ("batch_norm", ["no_root"], ("np.sqrt", "")),
    ("embedding_gradient", ["last_only"], ("np.add.at(table, ids, grad)", "table[ids] += grad")),
    ("pairs", ["twice"], (" / 2", "")),
    ("pairs", ["with_itself"], (" - (vectors**2).sum(axis=0)", "")),
    ("acc", ["all_epochs"], ("[:k]", "")),
    ("acc", ["last"], ("[:k]", "[k - 1 : k]")),
    ("acc", ["fraction"], ("100 * ", "")),
    ("past_mean", ["short"], ("return mean", "return last_mean")),
    ("past_mean", ["backwards"], ("mean + ", "mean - ")),
    ("gather", ["nan_wins"], ("nanargmin", "argmin")),
    ("gather", ["highest"], ("nanargmin", "nanargmax")),
    ("gather", ["state_left"], ("other.optimizer.load_state_dict", "")),
    ("halfway", ["all_the_way"], ("(own[name] + target[name]) / 2", "target[name]")),
]


@pytest.mark.parametrize("case", SPOILED, ids=lambda case: f"{case[0]}: {', '.join(case[1])}")
def test_each_mistake_is_named(case):
    name, mistakes, *edits = case
    verdict = teach.check(name, solution(name, *edits))
    assert not verdict
    assert list(verdict.mistakes) == mistakes, verdict
    assert all(EXERCISES[name].hints[mistake] in verdict.message for mistake in mistakes)


def test_every_hint_is_tested_and_none_holds_code():
    hints = {item for exercise in EXERCISES.values() for item in exercise.hints.items()}
    assert {mistake for mistake, _ in hints} == {m for case in SPOILED for m in case[1]}
    assert not [text for _, text in hints if re.search(r"\bself\.|np\.|[=*]", text)]


def test_an_unknown_mistake_shows_the_first_step_that_differs_with_both_values():
    class Tires(optim.Optimizer):
        def rule(self, theta, g):
            return theta - self.lr * g * (1 if self.t < 4 else 0.5)

    message = teach.check("sgd", Tires).message
    yours, expected = re.search(r"yours is (\S+), expected (\S+)\.$", message).groups()
    assert "step 4," in message
    assert float(yours) == pytest.approx(float(expected) / 2)


@pytest.mark.parametrize(
    "name, edit, words",
    [
        ("sgdm", ("theta + m, m", "theta + m"), "must return the new theta, m"),
        ("sgdm", ("self.lr", "lr"), "NameError"),
        ("sgdm", ("theta + m, m", "m, theta + m"), "step 1"),
        ("pairs", ("return", ""), "returned nothing"),
        ("pairs", ("np.sum", ""), "shape (3,)"),
        ("gather", ("return winner", ""), "winner's index"),
        (
            "gather",
            ("other.model.load_state_dict(best.model.state_dict())", "other.model = best.model"),
            "share",
        ),
    ],
)
def test_a_broken_answer_gets_a_message_and_not_a_traceback(name, edit, words):
    verdict = teach.check(name, solution(name, edit))
    assert not verdict and words in verdict.message


def test_bad_arguments():
    with pytest.raises(ValueError, match="no exercise 'Adam'.*adam"):
        teach.check("Adam", optim.Adam)
    assert "subclass of optim.Optimizer" in teach.check("sgd", lambda theta, g: theta).message
