"""Is a column made of categories or of numbers, or is it better left out?"""

import re

import numpy as np

from minirain.data.column import Column
from minirain.data.table import name_key

CATEGORIES, NUMBERS = "categories", "numbers"
ID_NAME = re.compile(r"(|.*[\W_]|user|item|movie|product|customer|row)id|user|item|movie|index")
# Looser than what can be read, so that "$5" or "1 200" is reported, not taken for a category.
NUMBER_LIKE = re.compile(
    r"[-+\u2212($\u20ac\xa3\s]*(\d+([.,'\s]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?[\s%$\u20ac\xa3)]*"
)
UNIX_TIMES = ((6e8, 4e9), (6e11, 4e12))  # 1989 to 2096, in seconds and in milliseconds


def guess_kind(column: Column, rows: np.ndarray, labels: np.ndarray) -> str:
    """CATEGORIES, NUMBERS or why to leave the column out, judged by `rows` and their labels."""
    _, places = column.categories
    if len(np.unique(places[rows])) < 2:
        return "it never varies"
    filled = ~column.is_gap[rows]
    rows, labels = rows[filled], labels[filled]
    n_distinct = len(np.unique(places[rows]))
    is_unique = n_distinct > max(1, 0.9 * len(rows))
    is_id = ID_NAME.fullmatch(name_key(column.name)) or column.name == "Unnamed: 0"
    like_number = np.array([bool(NUMBER_LIKE.fullmatch(cell)) for cell in column.cells])
    if is_id or like_number[column.codes[rows]].sum() <= 0.8 * len(rows):
        return "nearly every row has its own value" if is_unique else CATEGORIES

    readable = ~np.isnan(column.numbers[rows])
    numbers, labels = column.numbers[rows][readable], labels[readable]
    if readable.mean() < 0.5 or (numbers != np.floor(numbers)).any():
        return NUMBERS
    if any(low < numbers.min() and numbers.max() < high for low, high in UNIX_TIMES):
        return "it looks like a timestamp"
    counts_up = np.ptp(numbers) < 2 * len(column.codes) or np.ptp(np.diff(column.numbers)) == 0
    if n_distinct == len(rows) and counts_up:
        return "it looks like a row number"
    if n_distinct > 2 and (len(rows) < 3 * n_distinct or follows_a_line(numbers, labels)):
        return NUMBERS
    return CATEGORIES


def follows_a_line(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether a line through `x` explains `y` about as well as a mean for each value of `x` does.

    That tells whole numbers that measure something, such as ages, from ones that name something.
    """
    if np.ptp(x) == 0 or np.ptp(y) == 0:
        return False
    _, groups, counts = np.unique(x, return_inverse=True, return_counts=True)
    means = np.bincount(groups, y) / counts
    by_means = 1 - ((y - means[groups]) ** 2).sum() / max(1, len(y) - len(counts)) / y.var(ddof=1)
    by_line = np.corrcoef(x, y)[0, 1] ** 2
    beats_chance = by_line * len(y) > 4  # a correlation of two standard errors
    return bool(beats_chance and by_line > 0.8 * by_means)
