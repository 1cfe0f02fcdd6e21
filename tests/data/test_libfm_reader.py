import gzip
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from minirain.data import DataError, libfm, load
from minirain.data.libfm import ABSENT, read_libfm

CLEAN = "1 7:1 2:0.5\n-1 0:1 3:-2\n"
QUICK = settings(
    deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def write(folder, content, name="rows.libfm"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_splits(folder, train, validation, test):
    for name, text in (("train", train), ("validation", validation), ("test", test)):
        write(folder, text, f"latest.{name}.libfm")
    return folder


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\t"),
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN.replace("\n", "  \n \n"),
        "# caf\u00e9\n" + CLEAN.replace("\n", " # note 9:9\n"),
        "1 qid:3 7:1 2:0.5\n-1 qid:4 0:1 3:-2\n",
        "+1 7:1.0 2:5e-1\n-1.0 0:1 3:-2.0\n",
    ],
)
def test_spellings_read_as_the_clean_file(tmp_path, text):
    rows = read_libfm(write(tmp_path, text))
    assert rows.labels.tolist() == [1, -1]
    assert rows.ids.tolist() == [[7, 2], [0, 3]]
    assert rows.values.tolist() == [[1, 0.5], [1, -2]]


def test_gzip_whole_and_cut_off(tmp_path):
    packed = gzip.compress(CLEAN.encode())
    assert read_libfm(write(tmp_path, packed, "a.gz")).ids.tolist() == [[7, 2], [0, 3]]
    with pytest.raises(DataError, match="Cannot read"):
        read_libfm(write(tmp_path, packed[:-10], "a.gz"))


numbers = st.floats(-(2.0**60), 2.0**60, width=32) | st.integers(-9999, 9999)
pairs = st.lists(st.tuples(st.integers(0, 2**53 - 1), numbers), min_size=1, max_size=5)


@QUICK
@given(st.lists(st.tuples(numbers, pairs), min_size=1, max_size=8))
def test_what_is_written_is_read_back(tmp_path, monkeypatch, written):
    monkeypatch.setattr(libfm, "BLOCK_SIZE", 40)
    text = "".join(f"{y} {' '.join(f'{i}:{x}' for i, x in row)}\n" for y, row in written)
    rows = read_libfm(write(tmp_path, text))
    assert rows.labels.tolist() == [label for label, _ in written]
    for ids, values, (_, row) in zip(rows.ids.tolist(), rows.values.tolist(), written, strict=True):
        padding = [(ABSENT, 0)] * (len(ids) - len(row))
        assert list(zip(ids, values, strict=True)) == row + padding


@settings(QUICK, max_examples=300)
@given(st.binary(max_size=30) | st.text("01 :.-e\n#qid\t", max_size=12).map(str.encode))
def test_any_bytes_give_data_or_a_clear_error(tmp_path, tail):
    try:
        data = load(write(tmp_path, CLEAN.encode() * 8 + tail))
    except DataError as error:
        assert "rows.libfm" in str(error) and "\n" not in str(error)
    else:
        assert all(np.isfinite(array).all() for array in data.train.arrays)
        assert 0 <= data.train.inputs[0].min() <= data.train.inputs[0].max() < data.n_features


@pytest.mark.parametrize(
    "line",
    ["1 3", "3:1 4:1", "1 3:", "1 :1", "1 3: 1", "1 3:1:2", "1 3::1", "x 3:1", "1 3:1,5", "1 3:-"]
    + ["1 -3:1", "1 3.5:1", "1 3:nan", "inf 3:1", "1 3:1e39", "1 9007199254740993:1"],
)
def test_a_bad_line_is_named(tmp_path, monkeypatch, line):
    monkeypatch.setattr(libfm, "BLOCK_SIZE", 40)
    with pytest.raises(DataError) as caught:
        read_libfm(write(tmp_path, CLEAN * 10 + "\n" + line + "\n" + CLEAN))
    assert f"line 22: {line!r}" in str(caught.value)


def test_a_table_without_a_target_is_told_so(tmp_path):
    with pytest.raises(DataError, match="--target"):
        load(write(tmp_path, "user,item,rating\n1,2,3\n"))


def test_splits_share_the_training_ids(tmp_path):
    data = load(write_splits(tmp_path, "1 9:1 0:1\n0 8:1 5:1\n", "1 9:1 5:1\n", "0 7:1 5:1\n"))
    assert data.n_features == 4 and data.fixed_fields
    assert [x.tolist() for x in data.train.inputs] == [[[3, 0], [2, 1]]]
    assert [x.tolist() for x in data.validation.inputs] == [[[3, 1]]]
    ids, values = data.test.inputs
    assert ids[0, 1] == 1 and values.tolist() == [[0, 1]]  # 7 was never seen
    assert (ids.dtype, values.dtype, data.test.labels.dtype) == ("int32", "float32", "float32")


def test_large_values_are_scaled_by_training_alone(tmp_path):
    data = load(write_splits(tmp_path, "1 0:-400 1:0.5\n0 0:100 1:1\n", "1 0:800 1:1\n", CLEAN))
    assert data.train.inputs[1].tolist() == [[-1, 0.5], [0.25, 1]]
    assert data.validation.inputs[1].tolist() == [[2, 1]]


def test_a_folder_needs_training_and_test_files(tmp_path):
    write(tmp_path, CLEAN * 9, "train.libfm")
    with pytest.raises(DataError, match="train, validation and test"):
        load(tmp_path)
    write(tmp_path, CLEAN, "test.libfm")
    data = load(tmp_path)
    assert (len(data.train), len(data.validation), len(data.test)) == (14, 4, 2)


def test_one_file_splits_70_20_10_by_the_seed(tmp_path):
    path = write(tmp_path, "".join(f"{i} {i % 3}:1\n" for i in range(100)))

    def labels(seed):
        data = load(path, seed=seed)
        return [part.labels.tolist() for part in (data.train, data.validation, data.test)]

    assert list(map(len, labels(0))) == [70, 20, 10]
    assert sorted(sum(labels(0), [])) == list(range(100))
    assert labels(0) == labels(0) != labels(1)


def test_memory_follows_the_data(tmp_path):
    huge_id = write(tmp_path, "1 2000000000:1 1:1\n0 5:1 1:1\n" * 10)
    long_row = "1 " + " ".join(f"{i}:1" for i in range(20_000))
    lopsided = write(tmp_path, CLEAN * 5000 + long_row, "lopsided.libfm")
    tracemalloc.start()
    try:
        assert load(huge_id).n_features == 3
        with pytest.raises(DataError, match="row 10,001 has 20,000 features"):
            load(lopsided)
        assert tracemalloc.get_traced_memory()[1] < 30e6  # padding would take 2.4 GB
    finally:
        tracemalloc.stop()


def test_equal_labels_point_to_negative_sampling(tmp_path):
    with pytest.raises(DataError, match="negative sampling"):
        load(write(tmp_path, "1 0:1 1:1\n" * 20))


def test_copies_of_a_row_stay_in_one_part(tmp_path):
    rng = np.random.default_rng(0)
    rows = [f"{i} {i % 70}:1 {100 + i % 67}:1 200:{i % 50 / 100}\n" for i in range(300)]
    data = load(write(tmp_path, "".join(rng.choice(rows, 600))))
    parts = [set(part.labels.tolist()) for part in (data.train, data.validation, data.test)]
    assert sum(map(len, parts)) == len(set.union(*parts)) and "copies of a row" in data.summary()


def test_rows_that_differ_only_in_a_value_are_no_copies(tmp_path):
    rows = [f"{i % 2} {i % 100}:1 {100 + i % 100}:1 200:{i / 1000}\n" for i in range(200)]
    assert "copies" not in load(write(tmp_path, "".join(rows))).summary()
