import gzip
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from minirain.data import DataError, load
from minirain.data.splits import split_rows

CITIES = ["K\u00f6ln", "New York", "Oslo"]
HEADER = ["user", "city", "area", "price"]
ROWS = [
    [f"{i % 4}", CITIES[i % 3], f"{i * 1.25 + 0.5}", f"{1000.5 + 37 * i % 900}"] for i in range(40)
]


def text_of(rows=ROWS, header=HEADER, delimiter=",", cell=str):
    return "".join(delimiter.join(map(cell, row)) + "\n" for row in [header, *rows])


def with_cell(row, column, value):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = value
    return text_of(rows)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", target="price", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / name, target=target, **options)

    return read


def arrays(data):
    return [x.tolist() for part in (data.train, data.validation, data.test) for x in part.arrays]


def kinds(data):
    return {column.name: type(column).__name__ for column in data.encoder.columns}


CLEAN = text_of()
SAVED_AS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "tabs": text_of(delimiter="\t"),
    "semicolons and decimal commas": text_of(delimiter=";").replace(".", ","),
    "quoted decimal commas": text_of(cell='"{}"'.format).replace(".", ","),
    "thousands": re.sub(r",1(\d{3}\.5)\n", r',"1,\1"\n', CLEAN),
    "quotes and stray spaces": text_of(cell=' "{}" '.format),
    "stray spaces": text_of(cell="  {} ".format).replace("New York", "New\u00a0York", 3),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n", 5),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "title": '"Flats, by price\nPrice,,,\n\n' + CLEAN,
    "letter case": text_of(header=[name.upper() for name in HEADER]),
    "ids as floats": re.sub(r"\n(\d),", r"\n\1.0,", CLEAN, count=15),
    "pandas index": text_of([[3 * i, *row] for i, row in enumerate(ROWS)], ["", *HEADER]),
}


def test_the_clean_table(read):
    data, rows = read(CLEAN), split_rows(40, seed=0)[0]
    ids, values = data.train.inputs
    areas = rows * 1.25 + 0.5
    assert ids.tolist() == [[i % 4, 4 + i % 3, 7] for i in rows]
    np.testing.assert_allclose(values[:, 2], (areas - areas.mean()) / areas.std(), atol=1e-6)
    assert data.train.labels.tolist() == [float(ROWS[i][3]) for i in rows]
    for fact in ("40 rows", "'city': categories, 3 distinct", "'area': numbers", "label 'price'"):
        assert fact in data.summary()


@pytest.mark.parametrize("how", SAVED_AS)
def test_saved_another_way_it_reads_the_same(read, how):
    assert SAVED_AS[how] != CLEAN
    assert arrays(read(SAVED_AS[how])) == arrays(read(CLEAN))


def test_gzip_dicts_and_data_frames_read_the_same(read, tmp_path):
    clean = arrays(read(CLEAN))
    assert arrays(read(gzip.compress(CLEAN.encode()), "table.csv.gz")) == clean
    columns = dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))
    assert arrays(load(columns, target="price")) == clean
    with_gap = arrays(read(with_cell(3, 0, "")))  # pandas turns these ids into floats
    frame = pytest.importorskip("pandas").read_csv(tmp_path / "table.csv")
    assert arrays(load(frame, target="price")) == with_gap


def test_other_encodings_are_named_not_guessed(read):
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(DataError, match="not utf-8 text.*--encoding"):
            read(CLEAN.encode(encoding))
        assert arrays(read(CLEAN.encode(encoding), encoding=encoding)) == arrays(read(CLEAN))
    with pytest.raises(DataError, match="not a known text encoding"):
        read(CLEAN, encoding="hex")


@pytest.mark.parametrize("name, delimiter", [("u.data", "\t"), ("ratings.dat", "::")])
def test_movielens_files_have_no_header(read, name, delimiter):
    rows = [[i % 5, i % 7, 1 + i % 3, 881250949 + i * 999] for i in range(60)]
    data = read(text_of(rows[1:], rows[0], delimiter), name, target="rating")
    named = text_of(rows, ["userId", "movieId", "rating", "timestamp"])
    assert kinds(data) == {"user": "Categories", "item": "Categories"}
    assert arrays(data) == arrays(read(named, target="rating"))


@pytest.mark.parametrize(
    "text, message",
    [
        (with_cell(3, 3, ""), "line 5: '' in column 'price' is missing"),
        (with_cell(3, 3, "dear"), "line 5: 'dear' in column 'price' is not a plain number"),
        ("Title\n\n" + with_cell(3, 2, "12 m2"), "line 7: '12 m2' in column 'area'"),
        (with_cell(3, 2, "inf"), "line 5: 'inf'"),
        (with_cell(3, 2, '"1,5"'), "line 5: '1,5'"),
        (with_cell(3, 2, "1,5"), "line 5: .* has 5 cells, but the header has 4"),
        (text_of([[*row[:2], f"${row[2]}", row[3]] for row in ROWS]), r"line 2: '\$0.5'"),
        (CLEAN + "1,Oslo", "line 42: '1,Oslo' has 2 cells"),
        (CLEAN + f"Total,,,{sum(float(row[3]) for row in ROWS)}", "line 42: .* row of totals"),
        (text_of(header=["user", "User", "area", "price"]), "Two columns are named 'User'"),
        (CLEAN.replace("price", "cost"), "no header.*'price'"),
        (text_of(ROWS[:9]), "at least 10 rows"),
        (text_of([[*row[:3], 1] for row in ROWS]), "negative sampling"),
    ],
    ids=range(13),
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_an_ambiguous_number_needs_the_decimal_mark(read):
    text = text_of([[*row[:2], 1, f"1.{100 + i}"] for i, row in enumerate(ROWS)], delimiter=";")
    with pytest.raises(DataError, match="line 2: '1.100' .* --decimal"):
        read(text)
    assert read(text, decimal=",").train.labels.min() >= 1100
    assert read(text, decimal=".").train.labels.max() < 1.2


@pytest.mark.parametrize("city", ['"Oslo', '"Old" Oslo', '"Old\nOslo"'])
def test_quotes_never_swallow_rows(read, city):
    assert read(with_cell(3, 1, city)).train.labels.tolist() == read(CLEAN).train.labels.tolist()


def test_held_out_rows_do_not_shape_the_encoder(read):
    held_out = split_rows(40, seed=0)[2][0]
    for column, value, expected in ((1, "Lima", 0), (1, "", 0), (2, "1e9", 10), (2, "n/a", 0)):
        data = read(with_cell(held_out, column, value))
        assert data.encoder == read(CLEAN).encoder
        assert data.test.inputs[1][0, column] == expected


def test_kinds_are_guessed_and_can_be_overruled():
    rng, n = np.random.default_rng(0), 2000
    age, shop = rng.integers(18, 80, n), rng.integers(50, size=n)
    label = age / 20 + rng.normal(size=50)[shop] + rng.normal(size=n)
    table = {"age": age, "shop": shop, "salary": rng.integers(90_000, size=n), "label": label}
    table = {name: column[label.argsort()] for name, column in table.items()}
    table |= {
        "nr": np.arange(n),  # would give the sorted labels away
        "when": rng.integers(1_500_000_000, 1_600_000_000, n),
        "note": [f"order {i}" for i in range(n)],
        "planet": ["Earth"] * n,
    }
    guessed = {"age": "Numbers", "shop": "Categories", "salary": "Numbers"}
    assert kinds(load(table, target="label")) == guessed
    data = load(table, target="label", categories=["AGE"], numbers=["when"], drop=["salary"])
    assert kinds(data) == {"age": "Categories", "shop": "Categories", "when": "Numbers"}
    with pytest.raises(DataError, match="no column 'wage'.*'salary'"):
        load(table, target="label", drop=["wage"])
    with pytest.raises(DataError, match="two roles"):
        load(table, target="label", numbers=["label"])


cells = st.sampled_from(["", "1", "2.5", "1,234", "-0", "1e30", "1e-320", "NA", '"', "a", "\0"])
tables = st.lists(st.lists(cells, min_size=3, max_size=3), min_size=10, max_size=14).map(
    lambda rows: text_of([[*row, i % 3] for i, row in enumerate(rows)], delimiter=";").encode()
)
damaged = st.builds(
    lambda at, noise: CLEAN.encode()[:at] + noise + CLEAN.encode()[at:],
    st.integers(0, len(CLEAN)),
    st.binary(max_size=8) | st.text(',;"\n\r .1', max_size=5).map(str.encode),
)


@settings(
    max_examples=300,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.binary() | damaged | tables, st.sampled_from([None, ("user", "city")]))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_bytes_give_data_or_a_clear_error(read, content, negatives):
    try:
        data = read(content, negatives=negatives, target=None if negatives else "price")
    except DataError as error:
        assert "\n" not in str(error)
    else:
        for part in (data.train, data.validation, data.test):
            assert all(np.isfinite(array).all() for array in part.arrays)
            assert 0 <= part.inputs[0].min() <= part.inputs[0].max() < data.n_features
