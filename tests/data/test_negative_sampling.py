from collections import Counter

import numpy as np
import pytest

from minirain.data import DataError, load


def decoded(data):
    """Every row as (user, item, day, label)."""
    names = [name for column in data.encoder.columns for name in column.categories]
    return [
        (*(names[i] for i in ids), label)
        for part in (data.train, data.validation, data.test)
        for ids, label in zip(part.inputs[0], part.labels.tolist(), strict=True)
    ]


@pytest.fixture
def log():
    rng, n = np.random.default_rng(0), 3000
    users = rng.integers(5, size=n)
    items = (2 * users + 3 * rng.integers(3, size=n)) % 10
    days = rng.choice(["mon", "tue"], n)
    return {"who": users, "what": items, "day": days, "row": np.arange(n)}


def test_two_negatives_for_each_row_drawn_evenly_from_unused_items(log):
    rows = decoded(load(log, negatives=("who", "what")))
    logged = [tuple(map(str, row[:3])) for row in zip(*log.values(), strict=True)]
    assert Counter(row[:3] for row in rows if row[3] == 1) == Counter(logged)

    negatives = [row for row in rows if row[3] == -1]
    assert Counter((u, day) for u, _, day, _ in negatives) == Counter(
        (u, day) for u, _, day in logged * 2
    )
    for user in "01234":
        drawn = Counter(item for u, item, _, _ in negatives if u == user)
        assert set(drawn) == set("0123456789") - {item for u, item, _ in logged if u == user}
        assert max(drawn.values()) < 1.5 * min(drawn.values())


def test_the_seed_fixes_the_negatives(log):
    first, again, other = (
        Counter(decoded(load(log, negatives=("who", "what"), seed=seed))) for seed in (0, 0, 1)
    )
    assert first == again != other


def test_rows_without_an_item_are_counted_and_left_out(log):
    log["what"] = [None, None, *log["what"][2:]]
    data = load(log, negatives=("who", "what"))
    assert len(decoded(data)) == 3 * 2998
    assert "lack of a user or an item: 2" in data.summary()


def test_what_cannot_be_sampled_is_refused(log):
    with pytest.raises(DataError, match="has every item"):
        load(log, negatives=("who", "day"))
    with pytest.raises(DataError, match="positives only"):
        load(log, negatives=("who", "what"), target="row")
    with pytest.raises(DataError, match="two different columns"):
        load(log, negatives=("who", "WHO"))
