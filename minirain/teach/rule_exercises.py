"""The optimizer exercises: the updates that each rule makes from one fixed run of gradients.

Each reference works on the whole run at once, and can make the usual mistakes on request.
Only the updates are compared, so a learner may keep any state that leads to them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from minirain.autograd import Tensor
from minirain.teach.descent import build
from minirain.teach.display import as_text
from minirain.teach.exercise import Exercise, Mistakes, Numbers

LR, START = 0.07, np.array([1.0, -2.0, 0.5, 0.25, -0.5, 3.0])
T = np.arange(1.0, 25)[:, None]
# Sizes from large to tiny show where ε is; one element falls silent, and one starts so.
G = np.random.default_rng(0).normal(0.3, 1, (len(T), 6)).round(2) * [1, 30, 1e-4, 1e-7, 1, 1]
G[3:, 4] = G[:2, 5] = 0

HINTS = {  # where two mistakes give the same numbers, the earlier one is named
    "plain": "this is still the rule that the exercise starts from: the new part has no effect.",
    "sign": "a wrong sign. Your update goes uphill.",
    "no rate": "the learning rate is missing from the update.",
    "forgets": "the state is not kept. Each step starts from zero again: return the new state.",
    "stale": "the update uses the state from before this step's gradient went in.",
    "never fades": "the old state is kept whole, when it should fade.",
    "weights swapped": "the decay rate weights the new value, when it should weight the old one.",
    "unweighted": "the new value enters the average at full weight.",
    "averaged": "the new value is scaled down as in an average, but this state is a sum.",
    "no square": "the gradient is not squared.",
    "no root": "the square root is missing.",
    "eps inside": "ε is misplaced. It is inside the root, and belongs outside.",
    "eps outside": "ε is misplaced. It is outside the root, and belongs inside.",
    "no eps": "ε is missing from the divisor, so a gradient of zero gives 0/0.",
    "betas swapped": "the two decay rates are swapped.",
    "no correction": "there is no bias correction.",
    "m uncorrected": "the average gradient has no bias correction.",
    "v uncorrected": "the average squared gradient has no bias correction.",
    "t ahead": "the step count is one ahead. It is already 1 in the first step.",
    "keeps corrected": "the bias-corrected averages are kept as state. Keep the plain ones.",
}


@dataclass
class Reference:
    mistakes: Mistakes
    lr: float

    def total(self, x: np.ndarray, decay: float, correction: Any = 1) -> np.ndarray:
        """The fading sum of x after each step."""
        decay = 0 if "forgets" in self.mistakes else 1 if "never fades" in self.mistakes else decay
        kept = np.ones_like(T) * (correction if "keeps corrected" in self.mistakes else 1)
        sums, state = [np.zeros_like(x[0])], 0
        for new, divisor in zip(x, kept, strict=True):
            sums.append(decay * state + new)
            state = sums[-1] / divisor
        return np.array(sums[:-1] if "stale" in self.mistakes else sums[1:]) / correction

    def average(self, x: np.ndarray, decay: float, corrected: bool = False) -> np.ndarray:
        corrected = corrected and "no correction" not in self.mistakes
        correction = 1 - decay ** (T + ("t ahead" in self.mistakes)) if corrected else 1
        decay = 1 - decay if "weights swapped" in self.mistakes else decay
        weight = 1 if "unweighted" in self.mistakes else 1 - decay
        return self.total(weight * x, decay, correction)

    def squares(self) -> np.ndarray:
        return G if "no square" in self.mistakes else G**2

    def root(self, v: np.ndarray, eps: float = 1e-8, inside: bool = False) -> np.ndarray:
        eps = 0 if "no eps" in self.mistakes else eps
        power = 1 if "no root" in self.mistakes else 0.5
        inside = "eps outside" not in self.mistakes if inside else "eps inside" in self.mistakes
        return (v + eps) ** power if inside else v**power + eps

    def betas(self) -> tuple[float, float]:
        return (0.999, 0.9) if "betas swapped" in self.mistakes else (0.9, 0.999)

    def moments(self, corrected: bool = True) -> tuple[np.ndarray, np.ndarray]:
        beta1, beta2 = self.betas()
        m = self.average(G, beta1, corrected and "m uncorrected" not in self.mistakes)
        v = self.average(self.squares(), beta2, corrected and "v uncorrected" not in self.mistakes)
        return m, v

    def sgd(self) -> np.ndarray:
        return -self.lr * G

    def weight_decay(self) -> np.ndarray:
        shrink = 0 if "plain" in self.mistakes else self.lr * 0.1
        moved = Reference((), self.lr).total(self.sgd() - shrink * START, 1 - shrink)
        return np.diff(moved, axis=0, prepend=0)

    def sgdm(self) -> np.ndarray:
        return self.total(self.sgd() * (0.1 if "averaged" in self.mistakes else 1), 0.9)

    def nesterov(self) -> np.ndarray:
        return self.sgdm() if "plain" in self.mistakes else 0.9 * self.sgdm() + self.sgd()

    def lookahead(self) -> np.ndarray:
        updates, k = self.sgd(), 5
        if "plain" not in self.mistakes:
            for end in range(k - ("t ahead" in self.mistakes), len(T) + 1, k):
                updates[end - 1] -= 0.6 * updates[max(end - k, 0) : end].sum(axis=0)
        return updates

    def adagrad(self) -> np.ndarray:
        return self.sgd() / self.root(self.total(self.squares(), 1), 1e-10)

    def adagrad_norm(self) -> np.ndarray:
        v = self.total(self.squares().sum(axis=1, keepdims=True), 1)
        return self.adagrad() if "plain" in self.mistakes else self.sgd() / self.root(v, 1e-10)

    def rmsprop(self) -> np.ndarray:
        return self.sgd() / self.root(self.average(self.squares(), 0.9))

    def adadelta(self) -> np.ndarray:
        divisors = self.root(self.average(self.squares(), 0.9), 1e-6, inside=True)
        u, deltas = np.zeros_like(START), []
        for g, divisor in zip(G, divisors, strict=True):
            deltas.append(g * self.root(u, 1e-6, inside=True) / divisor)
            u = 0.9 * u + 0.1 * deltas[-1] ** 2 if "forgets" not in self.mistakes else u
        return -self.lr * np.array(deltas)

    def adabound(self) -> np.ndarray:
        m, v = self.moments(corrected=False)
        age, sizes = 0.001 * (T + ("t ahead" in self.mistakes)), self.lr / self.root(v)
        bounded = sizes.clip(0.1 * age / (age + 1), 0.1 * (age + 1) / age)
        return -m * (sizes if "plain" in self.mistakes else bounded)

    def adam(self) -> np.ndarray:
        m, v = self.moments()
        return -self.lr * m / self.root(v)

    def amsgrad(self) -> np.ndarray:
        m, v = self.moments()
        peak = v if {"plain", "forgets"} & {*self.mistakes} else np.maximum.accumulate(v)
        return -self.lr * m / self.root(peak)

    def radam(self) -> np.ndarray:
        (m, v), beta2, t = self.moments(), self.betas()[1], T + ("t ahead" in self.mistakes)
        limit = 2 / (1 - beta2) - 1
        rho = limit - 2 * t * beta2**t / (1 - beta2**t)
        trust = np.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
        updates = -self.lr * m * np.where(rho > 5, trust / self.root(v), 1)
        return self.adam() if "plain" in self.mistakes else updates


LABELS = [f"the update of step {t}, for g = {as_text(g)}" for t, g in enumerate(G, 1)]


def _run(optimizer: Any) -> Numbers:
    theta, updates = Tensor(START, requires_grad=True), []
    built = build(optimizer, [theta], LR)
    for g in G:
        before, theta.grad = theta.data.copy(), g.copy()
        built.step()
        updates.append(theta.data - before)
    return dict(zip(LABELS, updates, strict=True))


def _expect(rule: Callable[[Reference], np.ndarray], mistakes: Mistakes) -> Numbers:
    updates = rule(Reference(mistakes, 1 if "no rate" in mistakes else LR))
    updates *= -1 if "sign" in mistakes else 1
    # Once theta is not finite, no later update can be told from it.
    updates[1:][np.logical_or.accumulate(~np.isfinite(updates))[:-1]] = np.nan
    return dict(zip(LABELS, updates, strict=True))


NAMES = ["sgd", "weight_decay", "sgdm", "nesterov", "lookahead", "adagrad", "adagrad_norm"]
NAMES += ["rmsprop", "adadelta", "adabound", "adam", "amsgrad", "radam"]
RULE_EXERCISES = {
    name: Exercise(_run, partial(_expect, getattr(Reference, name)), HINTS) for name in NAMES
}
