"""The ways in which a table's column becomes features. Each is fitted to the training rows."""

from dataclasses import dataclass

import numpy as np

from minirain.data.column import Column, category
from minirain.data.kinds import CATEGORIES, WHOLE_NUMBERS

VALUE_LIMIT = 10  # after scaling; a wild value would swamp the pairs that it is part of
TRAINING_LIMIT = 5  # the scale keeps training values within this, so that none is clipped
NOT_A_NUMBER = "Fix the cell, or name the column in --categories or --drop"
N_QUANTILES = 16
OFTEN = 2  # rows
# A smaller value makes a model slower to lean on a feature, and so to fit noise with it.
FREQUENT_WEIGHT = 0.5
ROWS_FOR_FULL_WEIGHT = 3000  # of the quantiles: a curve takes more rows to learn than a line

Fields = list[tuple[np.ndarray, np.ndarray]]  # for each field, every row's id and value


@dataclass(frozen=True)
class Categories:
    """One feature for each category, with the value 1."""

    name: str
    categories: list[str]

    @property
    def features(self) -> list[str]:
        return self.categories or [""]

    def encode(self, column: Column) -> Fields:
        known = {category(name): i for i, name in enumerate(self.categories)}
        names, places = column.categories
        ids = np.array([known.get(name, -1) for name in names], np.int32)[places]
        return [(ids.clip(0), ids >= 0)]


@dataclass(frozen=True)
class Numbers:
    """One feature, whose value is the number's distance from the mean, divided by `scale`."""

    name: str
    mean: float
    scale: float

    @property
    def features(self) -> list[str]:
        return ["(slope)"]

    def encode(self, column: Column) -> Fields:
        return [self.slope(column.checked_numbers(NOT_A_NUMBER))]

    def slope(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = np.nan_to_num((numbers - self.mean) / self.scale).clip(-VALUE_LIMIT, VALUE_LIMIT)
        return np.zeros(len(values), np.int32), values


@dataclass(frozen=True)
class Quantiles:
    """A blend of the two nearest quantiles, each a feature, so that a model can learn a curve."""

    name: str
    quantiles: list[float]
    weight: float

    @property
    def features(self) -> list[str]:
        return [f"(near {x:g})" for x in self.quantiles]

    def encode(self, column: Column) -> Fields:
        count = len(self.quantiles)
        place = np.interp(np.nan_to_num(column.numbers), self.quantiles, np.arange(count))
        below = place.astype(np.int32).clip(max=count - 2)
        # One field has the even quantiles and one the odd, so that an id keeps its position.
        even, odd = below + below % 2, below + 1 - below % 2
        return [(i, self.weight * (1 - abs(place - i)) * ~column.is_gap) for i in (even, odd)]


@dataclass(frozen=True)
class Frequent(Numbers):
    """Whole numbers may be ids, so each one that occurs often has a feature beside the slope."""

    numbers: list[float]
    weight: float
    span: list[float]  # where the slope ends, so that a far id is not taken for a huge amount
    mostly_repeat: bool  # so that a number with no feature is worth a remark

    @property
    def features(self) -> list[str]:
        return [*super().features, *(f"{x:.0f}" for x in self.numbers)]

    def encode(self, column: Column) -> Fields:
        numbers = column.checked_numbers(NOT_A_NUMBER)
        ids = np.searchsorted(self.numbers[:-1], numbers)
        found = np.take(self.numbers, ids) == numbers
        low, high = self.span
        return [self.slope(numbers.clip(low, high)), (1 + ids * found, self.weight * found)]


Features = Categories | Numbers | Quantiles | Frequent


def fit_features(column: Column, kind: str, rows: np.ndarray) -> list[Features]:
    if kind == CATEGORIES:
        names, places = column.categories
        return [Categories(column.name, [names[i] for i in np.unique(places[rows]) if names[i]])]
    numbers = column.checked_numbers(NOT_A_NUMBER)[rows[~column.is_gap[rows]]]
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) < 2:
        return [Numbers(column.name, float(distinct.sum()), 1.0)]
    farthest = abs(numbers - numbers.mean()).max()
    scale = float(max(numbers.std(), farthest / TRAINING_LIMIT)) or 1.0
    line = column.name, float(numbers.mean()), scale
    features: list[Features] = [Numbers(*line)]
    if kind == WHOLE_NUMBERS and (often := distinct[counts >= OFTEN].tolist()):
        low, high = distinct[[0, -1]].tolist()
        span, mostly_repeat = [2 * low - high, 2 * high - low], 2 * len(distinct) < len(numbers)
        features = [Frequent(*line, often, FREQUENT_WEIGHT, span, mostly_repeat)]
    quantiles = np.unique(np.quantile(numbers, np.linspace(0, 1, N_QUANTILES)))
    if len(distinct) > 2:
        weight = min(1, len(rows) / ROWS_FOR_FULL_WEIGHT) ** 0.5
        features.append(Quantiles(column.name, quantiles.tolist(), weight))
    return features
