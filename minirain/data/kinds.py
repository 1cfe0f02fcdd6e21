"""What a column holds, judged by its name and all its cells: never by the labels or the seed."""

import re

import numpy as np

from minirain.data.column import Column, name_key

CATEGORIES, NUMBERS, WHOLE_NUMBERS = "categories", "numbers", "whole numbers"
AMOUNT = re.compile(
    r"((USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD) |[A-Z]\$ ?)[\d.,]+"
    r"|[\d.,]+[.,]\d+ ?([kcm]?m|[km]?g|m?l|lbs?|oz|mi|ft)"
)
# Looser than what can be read, so that "$5" or "1 200" is reported, not taken for a category.
NUMBER_LIKE = re.compile(
    r"[-+\u2212($\u20ac\xa3\xa5\u20b9\s]*(\d+([.,'\s]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?"
    r"[\s%$\u20ac\xa3)]*"
    f"|{AMOUNT.pattern}"
)
CODE = re.compile(r"[A-Z][^a-z]{0,30}\d[A-Z]?|\d+[A-Z]|\d+-\d+|\d{16,}")  # or a huge id
ID_NAME = re.compile(r"(.*[\W_])?(?i:id)|.*[a-z]I[Dd]")  # id, order_id, CustomerID


def kind_of(column: Column) -> str:
    """CATEGORIES, NUMBERS, WHOLE_NUMBERS, or why to leave the column out."""
    places = column.categories[1]
    if len(np.unique(places)) < 2:
        return "it never varies"
    filled = ~column.is_gap
    n_rows, n_distinct = filled.sum(), len(np.unique(places[filled]))
    n_numbers = column.matches(NUMBER_LIKE).sum()
    n_codes = (column.matches(CODE) & ~column.matches(AMOUNT)).sum()
    if n_numbers <= 0.8 * n_rows or n_codes > max(2, 0.01 * n_rows):
        is_unique = n_distinct > max(1, 0.9 * n_rows)
        return "nearly every row has its own value" if is_unique else CATEGORIES

    numbers = column.numbers[filled]
    if (numbers != np.floor(numbers)).any():
        return NUMBERS
    if name_key(column.name) == "timestamp":
        return "it is a timestamp"
    if n_distinct > 2 and numbers_the_rows(column.name, numbers, n_distinct / len(places)):
        return "it numbers the rows"
    return WHOLE_NUMBERS if n_distinct > 2 else CATEGORIES


def numbers_the_rows(name: str, numbers: np.ndarray, distinct_share: float) -> bool:
    """In a file that is sorted by its label, such a column would give the label away."""
    steps = np.diff(numbers)
    counts = np.mean(steps == np.median(steps)) > 0.9
    if name_key(name) == "unnamed: 0" or (name == "index" and counts):  # pandas', which may restart
        return True
    has_few_gaps = np.ptp(numbers) < 2 * len(numbers)
    return distinct_share > 0.95 and bool(counts or has_few_gaps or ID_NAME.fullmatch(name))
