import gzip
import re
import tracemalloc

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
    """Each column's first kind of features. Whole numbers that repeat start with Frequent."""
    return {column.name: type(column).__name__ for column in data.encoder.columns[::-1]}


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
    data, rows = read(CLEAN, categories=["user"]), split_rows(40, seed=0)[0]
    ids, values = data.train.inputs
    areas = rows * 1.25 + 0.5
    assert ids[:, :3].tolist() == [[i % 4, 4 + i % 3, 7] for i in rows]
    np.testing.assert_allclose(values[:, 2], (areas - areas.mean()) / areas.std(), atol=1e-6)
    assert data.train.labels.tolist() == [float(ROWS[i][3]) for i in rows]
    for fact in ("40 rows", "'city': categories", "'area': numbers", "label 'price'"):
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
    assert kinds(data) == {"user": "Frequent", "item": "Frequent"}
    assert arrays(data) == arrays(read(named, target="rating"))


@pytest.mark.parametrize(
    "text, message",
    [
        (with_cell(3, 3, ""), "line 5: '' in column 'price' is missing"),
        (with_cell(3, 3, "dear"), "line 5: 'dear' in column 'price' is not a plain number"),
        ("Title\n\n" + with_cell(3, 2, "12 m2"), "line 7: '12 m2' in column 'area'"),
        (with_cell(3, 0, "No 3"), "line 5: 'No 3' in column 'user'"),
        (with_cell(3, 2, "inf"), "line 5: 'inf'"),
        (with_cell(3, 2, '"1,5"'), "line 5: '1,5'"),
        (with_cell(3, 2, "1,5"), "line 5: .* has 5 cells, but the header has 4"),
        (text_of([[*row[:2], f"${row[2]}", row[3]] for row in ROWS]), r"line 2: '\$0.5'"),
        (CLEAN + "1,Oslo", "line 42: '1,Oslo' has 2 cells"),
        (CLEAN + f"Total,,,{sum(float(row[3]) for row in ROWS)}", "line 42: .* rows of totals"),
        (text_of(header=["user", "User", "area", "price"]), "Two columns are named 'User'"),
        (CLEAN.replace("price", "cost"), "has no column 'price'"),
        (text_of(ROWS[:9]), "at least 10 different rows"),
        (text_of([[*row[:3], 1] for row in ROWS]), "negative sampling"),
        (text_of([]), "too few rows"),
        (with_cell(3, 1, '"Oslo'), "line 5: a quote opens here"),
        ('price, city\n1, "Oslo\n' + "2, Lima\n" * 20, "line 2: a quote opens here"),
        (text_of([[*row[:3], row[1]] for row in ROWS]), "two words, but .* 'New York', 'Oslo'"),
    ],
    ids=range(18),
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


@pytest.mark.parametrize("city", ['"Old" Oslo', '"Old\nOslo"', '"Oslo,\nNorway, Europe"'])
def test_quotes_may_hold_any_text(read, city):
    assert read(with_cell(3, 1, city)).train.labels.tolist() == read(CLEAN).train.labels.tolist()


@pytest.mark.parametrize("delimiter", [",", "\t", ", "])
@pytest.mark.parametrize("closed_in", [4, 20])
def test_a_stray_quote_swallows_no_rows(read, delimiter, closed_in):
    rows = [list(cells) for cells in ROWS]
    rows[3][1], rows[closed_in][1] = '"Weird Al', '12"'
    with pytest.raises(DataError, match="line 5: a quote opens here"):
        read(text_of(rows, delimiter=delimiter))


@pytest.mark.parametrize("target", ["y", None])
def test_a_huge_line_is_refused_before_it_is_read(read, target):
    content = gzip.compress(b"t,y\n" + b"a" * 50_000_000, compresslevel=1)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="has a line of over"):
            read(content, "huge.gz", target)
        assert tracemalloc.get_traced_memory()[1] < 25e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("target", ["3", "-1", 3])
@pytest.mark.parametrize("how", ["tabs", "semicolons and decimal commas", "CRLF"])
def test_columns_without_a_header_go_by_position(read, how, target):
    text = SAVED_AS[how].split("\n", 1)[1]
    assert arrays(read(text, target=target)) == arrays(read(CLEAN))


def test_a_first_row_of_numbers_is_a_header_only_where_it_must_be(read):
    clean, rows = arrays(read(CLEAN)), [[3, "Oslo", 7, 2], *ROWS]
    assert "41 rows" in read(text_of(rows[1:], rows[0]), target="3").summary()
    assert arrays(read(text_of(header=range(4)), target="3")) == clean
    assert arrays(read(text_of(header=["user", "city", 2019, 2020]), target="2020")) == clean
    with pytest.raises(DataError, match="could be a header or a row"):
        read(text_of(header=[1, 2, 3, 4]), target="3")
    with pytest.raises(DataError, match="line 1: 'price'.*has no header"):
        read(CLEAN, target="3")


def test_a_first_row_of_zeros_and_ones_is_never_dropped(read):
    rows = [[i % 2, 1 - i % 2, i % 7 + 0.5] for i in range(41)]
    assert "41 rows" in read(text_of(rows[1:], rows[0]), target="1").summary()
    with pytest.raises(DataError, match="could be a header or a row"):
        read(text_of(rows, [0, 1, "Oslo"]), target="1")


def test_two_words_are_labels_in_alphabetical_order(read):
    rows = [[*row[:3], [">50K", "<=50K", "<=50k"][i % 3]] for i, row in enumerate(ROWS)]
    data = read(text_of(rows))
    assert data.encoder.words == ["<=50K", ">50K"]
    assert data.train.labels.tolist() == [i % 3 == 0 for i in split_rows(40, seed=0)[0]]
    with pytest.raises(DataError, match="line 3: 'NA' .* is missing"):
        read(text_of([[*row[:3], ["yes", "NA"][i % 2]] for i, row in enumerate(ROWS)]))


def test_a_folder_is_the_users_own_split(tmp_path):
    def labels(rows):
        return [float(row[3]) for row in rows]

    (tmp_path / "train.csv").write_text(text_of(ROWS[:27]), "utf-8")
    reordered = text_of([row[::-1] for row in ROWS[33:]], HEADER[::-1], ";")
    (tmp_path / "test.csv").write_text(reordered, "utf-8")
    data = load(tmp_path, target="price")
    assert (len(data.train), len(data.validation)) == (21, 6)
    assert sorted([*data.train.labels, *data.validation.labels]) == sorted(labels(ROWS[:27]))
    assert data.test.labels.tolist() == labels(ROWS[33:])

    (tmp_path / "valid.csv").write_text(text_of(ROWS[27:33]), "utf-8")
    data = load(tmp_path, target="price")
    assert data.train.labels.tolist() == labels(ROWS[:27])
    assert data.validation.labels.tolist() == labels(ROWS[27:33])
    (tmp_path / "valid.csv").write_text(text_of([]), "utf-8")
    with pytest.raises(DataError, match="has no rows"):
        load(tmp_path, target="price")


@pytest.mark.parametrize("name", ["val.csv", "dev.csv"])
def test_a_validation_file_may_have_a_short_name(tmp_path, name):
    for file, rows in (("train.csv", ROWS[:30]), (name, ROWS[30:33]), ("test.csv", ROWS[33:])):
        (tmp_path / file).write_text(text_of(rows), "utf-8")
    (tmp_path / "trained").mkdir()  # a run's folder
    assert len(load(tmp_path, target="price").validation) == 3


def test_copies_of_a_row_stay_in_one_part():
    rng = np.random.default_rng(0)
    rows = rng.integers(100, size=(200, 4))[rng.integers(200, size=600)]
    table = {
        "nr": range(600),
        **dict(zip("abc", rows.T, strict=False)),
        "y": rows @ [10_000, 100, 1, 0],
    }
    data = load(table, target="y")
    parts = [part.labels.tolist() for part in (data.train, data.validation, data.test)]
    assert sum(map(len, parts)) == 600 and "copies of a row" in data.summary()
    assert sum(len(set(part)) for part in parts) == len(set(sum(parts, [])))


def test_oversampled_rows_stay_in_one_part():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.integers([50, 8, 4, 3], size=(1000, 4)), np.arange(1000) < 50]
    rows = np.r_[rows, np.tile(rows[:50], (19, 1))]
    data = load(dict(zip("abcdy", rows.T, strict=True)), target="y", categories=list("abcd"))
    train, test = ({*map(tuple, x.inputs[0][x.labels == 1])} for x in (data.train, data.test))
    assert len(train & test) < len(test) / 3


COUNT = np.arange(100)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("index", np.r_[COUNT[:60], COUNT[:40]], "left out, it numbers the rows"),
        ("dose", COUNT % 50 * 10, "whole numbers"),
        ("engine", ["2.0 TDI", "1.4 TSI", "1.6 TDI", "22.04 LTS"] * 25, "categories"),
        ("nr", np.r_[5, COUNT[1:] * 7 % 100], "left out, it numbers the rows"),
        ("nr", [None, *COUNT[1:]], "left out, it numbers the rows"),
        ("CustomerID", COUNT**2, "left out, it numbers the rows"),
        ("Unnamed: 0", COUNT**2 % 31, "left out, it numbers the rows"),
        ("paid", COUNT**2, "whole numbers"),
        ("year", 2000 + COUNT % 20, "whole numbers"),
        ("day", [f"2024-0{1 + i % 9}-1{i % 4}" for i in COUNT], "categories"),
        ("x", [r"\N", ".", "#DIV/0!", 1.5, 2.5] * 20, "numbers"),
    ],
)
def test_a_columns_kind(name, cells, kind):
    data = load({name: cells, "k": COUNT % 2, "y": COUNT % 7}, target="y")
    assert f"'{name}': {kind}" in data.notes


@pytest.mark.parametrize("written", ["{} kg", "EUR {}", "R$ {}", "\u20b9{}"])
def test_a_unit_is_an_error_and_no_category(written):
    with pytest.raises(DataError, match="not a plain number"):
        load({"x": [written.format(f"{i % 9}.25") for i in COUNT], "y": COUNT}, target="y")


def test_a_decimal_comma_in_one_column_puts_points_in_doubt_in_the_others(read):
    with pytest.raises(DataError, match="fraction or thousands"):
        read("price\tshare\n" + "2.607\t0,56\n985\t0,7\n" * 10)


def test_a_brand_named_total_and_a_list_of_rooms_are_ordinary_cells():
    table = {"brand": ["BP", "Total"] * 50, "y": COUNT < 2, "x": [f"1.{i:03}" for i in COUNT]}
    assert len(load(table | {"rooms": ["12,14", "A3", "hall", "B1"] * 25}, target="y").train) == 70


def test_a_log_of_a_few_products_has_no_copies():
    rng = np.random.default_rng(0)
    product, label = rng.integers(30, size=2000), rng.random(2000) < 0.01
    table = {"product": product, "price": product + 0.5, "family": product // 3, "y": label}
    assert "copies" not in load(table, target="y").summary()


def test_a_subtotal_is_refused():
    table = {"shop": ["a", "b", "North Total", *"cdefghijkl"], "y": [3, 14, 17, *range(10)]}
    with pytest.raises(DataError, match="Row 3: .* totals"):
        load(table, target="y")
    table["shop"][2] = "x"
    assert len(load(table, target="y", categories="shop").train) == 9


def test_one_file_is_never_two_parts(tmp_path):
    (tmp_path / "ab_test_train.csv").write_text(text_of(ROWS), "utf-8")
    with pytest.raises(DataError, match="no name may have two"):
        load(tmp_path, target="price")


def test_rows_that_are_equal_by_chance_or_differ_in_label_are_no_copies():
    city = np.arange(1000) % 100
    for table in (
        {"city": city, "y": city},
        {"city": city, "zip": city + 7, "region": city // 2, "y": np.arange(1000) % 3},
        dict.fromkeys("abcdey", city % 12),
    ):
        labels = load(table, target="y").test.labels
        assert labels.tolist() == table["y"][split_rows(1000, seed=0)[2]].tolist()


def test_a_number_is_a_blend_of_its_two_nearest_quantiles():
    x = np.random.default_rng(0).lognormal(size=200)
    data = load({"x": x, "y": np.arange(200) % 7}, target="y")
    blend, (ids, values) = data.encoder.columns[-1], data.train.inputs
    shares, nearest = values[:, 1:] / blend.weight, np.take(blend.quantiles, ids[:, 1:] - 1)
    np.testing.assert_allclose((shares * nearest).sum(axis=1), x[split_rows(200, 0)[0]], rtol=1e-5)
    assert (abs(ids[:, 1] - ids[:, 2]) == 1).all() and shares.min() >= 0
    assert not set(ids[:, 1]) & set(ids[:, 2])


def test_held_out_rows_do_not_shape_the_encoder(read):
    held_out = split_rows(40, seed=0)[2][0]
    for column, value, expected in ((1, "Lima", 0), (1, "", 0), (2, "1e9", 10), (2, "n/a", 0)):
        data = read(with_cell(held_out, column, value), categories=["user"])
        assert data.encoder == read(CLEAN, categories=["user"]).encoder
        assert data.test.inputs[1][0, column] == expected


def test_kinds_follow_the_cells_alone_and_can_be_overruled():
    rng, n = np.random.default_rng(0), 2000
    age, shop = rng.integers(18, 80, n), rng.integers(50, size=n)
    label = age / 20 + rng.normal(size=50)[shop] + rng.normal(size=n)
    table = {"age": age, "shop": shop, "salary": rng.integers(10**9, 3 * 10**9, n), "label": label}
    table = {name: column[label.argsort()] for name, column in table.items()}
    table |= {
        "nr": np.arange(n),  # would give the sorted labels away
        "timestamp": rng.integers(1_500_000_000, 1_600_000_000, n),
        "note": [f"order {i}" for i in range(n)],
        "ticket": ["PC 17599" if i % 7 == 0 else 1000 + i % 300 for i in range(n)],
        "account": 76561197960265728 + shop,
        "planet": ["Earth"] * n,
    }
    expected = {"age": "Frequent", "shop": "Frequent", "salary": "Numbers"}
    codes = {"ticket": "Categories", "account": "Categories"}
    assert kinds(load(table, target="label")) == expected | codes
    shuffled = table | {"label": rng.permutation(label)}
    assert kinds(load(shuffled, target="label", seed=1)) == expected | codes
    data = load(table, target="label", categories=["AGE"], numbers=["shop"], drop=["salary"])
    assert kinds(data) == {"age": "Categories", "shop": "Numbers"} | codes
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
