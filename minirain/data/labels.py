"""A table's column of labels, as numbers."""

import re

import numpy as np

from minirain.data.column import GAPS, Column, name_key
from minirain.data.files import quote
from minirain.data.kinds import NUMBER_LIKE
from minirain.data.table import Table

NOT_A_LABEL = "Labels are numbers, or else exactly two words"
TOTAL = re.compile(r"(?i)(.* )?(sub)?total:?")


def two_words(column: Column) -> list[str]:
    """If the labels are two words: the negative one and the positive, in alphabetical order."""
    words = {name_key(column.cells[i]): column.cells[i] for i in np.unique(column.codes)[::-1]}
    is_missing = words.keys() & (GAPS - {"none", "-", "."})
    if len(words) != 2 or is_missing or any(map(NUMBER_LIKE.fullmatch, words)):
        return []
    return [words[key] for key in sorted(words)]


def read_labels(column: Column, words: list[str]) -> np.ndarray:
    if words:
        places = {name_key(word): i for i, word in enumerate(words)}
        labels = np.array([places.get(name_key(x), np.nan) for x in column.cells])[column.codes]
        column.refuse(np.isnan(labels), f"is not one of the training file's labels, {words}")
        return labels
    column.refuse(column.is_gap, "is missing, but every row needs a label")
    advice = f"{NOT_A_LABEL}, but the column has {', '.join(map(quote, column.cells[:4]))}"
    if column.name.isdigit():
        advice += ". Where columns go by position, a file has no header"
    return column.checked_numbers(advice)


def refuse_totals(table: Table, label: Column, labels: np.ndarray) -> None:
    """A spreadsheet's total, or its first subtotal, is the sum of the labels above it."""
    is_sum = np.isclose(labels, np.cumsum(labels) - labels, atol=0) & (labels != 0)
    is_sum &= np.bincount(label.codes)[label.codes] == 1  # a 0/1 label often is such a sum
    if not is_sum.any():
        return
    is_marked = np.any([column.matches(TOTAL) for column in table.columns], axis=0)
    is_marked[-1:] |= abs(labels[-1:]) > 2 * abs(labels[:-1]).max(initial=0)
    label.refuse(is_sum & is_marked, "is the sum of the labels above it. Remove the rows of totals")
