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


def test_a_user_and_an_item_are_in_one_part_only(log):
    data = load(log, negatives=("who", "what"))
    parts = data.train, data.validation, data.test
    pairs = [set(map(tuple, part.inputs[0][:, :2].tolist())) for part in parts]
    assert sum(map(len, pairs)) == len(set.union(*pairs)) == 50


def test_a_column_that_only_partly_depends_on_the_item_changes_with_it():
    rng = np.random.default_rng(0)
    users, items, sizes = rng.integers([100, 80, 3], size=(2000, 3)).T
    log = {"user": users, "item": items, "size": [f"s{x}" for x in 3 * (items % 8) + sizes]}
    notes = load(log | {"hour": rng.integers(24, size=2000)}, negatives=("user", "item")).notes
    assert [note for note in notes if "describes" in note] == ["'size' describes the item"]


def test_what_describes_an_item_changes_with_the_item():
    rng, n = np.random.default_rng(0), 3000
    users, items = rng.integers(40, size=n), rng.integers(200, size=n)
    log = {
        "user": users,
        "item": items,
        "genre": np.where(rng.random(n) < 0.1, "unknown", [f"g{i % 9}" for i in items]),
        "price": items + rng.random(n),  # no two are equal
        "country": [f"c{i % 5}" for i in users],
    }
    data = load(log, negatives=("user", "item"))
    ids, values = data.train.inputs
    names = np.array([name for _, name in data.encoder.features])[ids]
    for user, item, genre, *_, country in names:
        assert genre in (f"g{int(item) % 9}", "unknown") and country == f"c{int(user) % 5}"
    assert np.corrcoef(names[:, 1].astype(int), values[:, 3])[0, 1] > 0.999
