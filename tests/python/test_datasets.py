"""Data from memory against the equal files, and the stages against plain Python."""

import datetime as dt
import gc
import json
import os
import shutil
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import etude
from etude import Dataset, InvalidError

SMALL = {
    "combiner": {"type": "concat"},
    "trainer": {"epochs": 2},
    "defaults": {"text": {"encoder": {"type": "embed"}}},
}
ALL_FOR_TRAINING = {"split": {"probabilities": [1, 0, 0]}}


def weights(data, target="y", config=SMALL, **options):
    etude.train(data, target, config, output="run", overwrite=True, quiet=True, threads=1, **options)
    return Path("run/model/model.safetensors").read_bytes()


def stores():
    return sorted(Path("cache").glob("*.table"))


def cells(data):
    rows = list(Dataset(data))
    return {name: [row[name] for row in rows] for name in rows[0]}


def numbers(count=10):
    return Dataset({"n": np.arange(count)})


def batches(data):
    return [batch["n"].tolist() for batch in data]


@pytest.fixture
def frame():
    random, rows = np.random.default_rng(0), 300
    frame = pd.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows) * 1e3),
            "count": random.integers(-5, 50, rows),
            "kind": random.choice(np.array(["pear", " fig", "café", "NA", None]), rows),
            "ripe": random.random(rows) < 0.5,
            "seen": pd.Timestamp("1969-12-01") + pd.to_timedelta(random.integers(0, 10**8, rows), "s"),
            "note": [" ".join(random.choice(list("abcdefgh"), 9)) for _ in range(rows)],
            "y": random.choice(["keep", "toss"], rows),
        }
    )
    frame.to_csv("frame.csv", index=False)
    return frame


def test_every_form_gives_the_weights_of_the_csv_file(frame):
    pq.write_table(pa.Table.from_pandas(frame, preserve_index=True), "frame.parquet", row_group_size=70)
    forms = {
        "pandas": frame,
        "pandas' own types": frame.convert_dtypes().astype({"kind": "category"}),
        "Polars": pl.from_pandas(frame).with_columns(pl.col("y").cast(pl.Categorical)).lazy(),
        "Arrow": pa.Table.from_pandas(frame).to_reader(7),
        "Parquet": Path("frame.parquet"),
        "arrays": {name: column.to_numpy() for name, column in frame.items()},
        "rows": frame.to_dict("records"),
        "records": frame.to_records(index=False),
        "file": Dataset("frame.csv"),
        "mapped": Dataset(frame).map(dict).prefetch(),
    }
    expected = weights("frame.csv")
    assert [name for name, data in forms.items() if weights(data) != expected] == []


def test_pandas_needs_no_pyarrow(frame):
    script = (
        "import sys; sys.modules['pyarrow'] = None; import etude, pandas\n"
        "print(next(iter(etude.Dataset(pandas.read_csv('frame.csv'))))['note'])\n"
        "etude.Dataset('frame.parquet')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == frame["note"][0]
    assert "pip install pyarrow" in done.stderr


def test_arrays_give_the_weights_of_the_npz_file():
    random = np.random.default_rng(1)
    arrays = {
        "image": random.integers(0, 255, (40, 16, 16, 3), np.uint8)[:, ::-1],
        "x": np.asfortranarray(random.normal(size=(40, 2, 5))),
        "half": random.normal(size=80).astype(">f2")[::2],
        "y": random.normal(size=40).astype(np.float32),
    }
    np.savez("arrays.npz", **arrays)
    config = SMALL | {"preprocessing": {"reader": {"split_axis": {"x": 1}}}}
    assert weights(arrays, config=config) == weights("arrays.npz", config=config)
    (batch,) = Dataset(arrays).batch(40)
    assert all(np.allclose(batch[name], array) for name, array in arrays.items())
    assert list(cells(np.eye(2))) == ["column_1", "column_2"]
    assert list(cells(arrays["image"])) == ["array"]


def test_a_column_without_a_name_goes_by_its_position():
    values = list(range(5000))  # several runs of rows
    columns = {"a": values, "": values, " ": values}
    expected = {"a": values, "column_2": values, "column_3": values}
    assert cells(pa.table(columns)) == expected
    assert cells({name: np.array(column) for name, column in columns.items()}) == expected


def test_the_readers_missing_values_apply(frame):
    config = SMALL | {"preprocessing": {"reader": {"missing_values": ["7", "fig"]}}}
    expected = weights("frame.csv", config=config)
    assert weights(frame, config=config) == expected
    before = stores()
    assert etude.load("run").predict(frame[:9]).shape[0] == 9
    assert stores() == before
    assert weights("frame.csv") != expected
    assert weights(Dataset("frame.csv", reader=config["preprocessing"]["reader"]).take(300)) == expected


def test_arrows_types():
    day, moment = dt.date(1969, 7, 20), dt.datetime(1969, 7, 20, 20, 17, 4, 500000)
    long = "more than twelve bytes"
    cases = {
        pa.int8(): (-3, -3),
        pa.uint32(): (2**32 - 1, 2**32 - 1),
        pa.float32(): (0.5, 0.5),
        pa.bool_(): (True, "True"),
        pa.string(): ("é\0", "é"),
        pa.large_string(): ("007", "007"),
        pa.string_view(): (long, long),
        pa.dictionary(pa.int8(), pa.string()): ("a", "a"),
        pa.decimal128(20, 3): (Decimal("-0.025"), -0.025),
        pa.date32(): (day, "1969-07-20"),
        pa.date64(): (day, "1969-07-20"),
        pa.time64("us"): (moment.time(), "20:17:04.5"),
        pa.duration("ms"): (dt.timedelta(seconds=1.5), 1.5),
        pa.timestamp("ns"): (moment, "1969-07-20 20:17:04.5"),
        pa.timestamp("s", "Europe/Paris"): (1720000000, "2024-07-03 11:46:40+0200"),
        pa.list_(pa.float64()): ([1, None, 2.5], [1, None, 2.5]),
        pa.large_list(pa.list_(pa.string())): ([['"\n'], []], [['"\n'], []]),
        pa.list_view(pa.bool_()): ([True], [True]),
        pa.list_(pa.string(), 2): (["a", "b"], ["a", "b"]),
        pa.map_(pa.string(), pa.int8()): ([("a", 1)], [{"key": "a", "value": 1}]),
        pa.null(): (None, None),
    }
    for kind, (given, expected) in cases.items():
        column = pa.array([None, given, None, given], kind)[1:]
        found = [None if cell != cell else cell for cell in cells(pa.table({"x": column}))["x"]]
        assert found == [expected, None, expected], kind


def test_arrows_nested_columns():
    matrices = np.arange(24).reshape(4, 2, 3)
    table = pa.table(
        {
            "home": [{"city": "a"}, {"city": "b"}, None, {"city": None}],
            "matrix": pa.array(matrices.tolist(), pa.list_(pa.list_(pa.int16(), 3), 2)),
            "id": [0, 2**63 - 1, -(2**53) - 1, 0],
            "blob": [b""] * 4,
        }
    )
    found = cells(table.slice(1))
    assert np.array_equal(found.pop("matrix"), matrices[1:])
    assert found == {"home.city": ["b", None, None], "id": [2**63 - 1, -(2**53) - 1, 0]}
    assert Dataset(table.slice(0, 0)).rows == 0
    zoned = pl.DataFrame({"at": [dt.datetime(2024, 1, 1)]}).select(
        pl.all().dt.convert_time_zone("Asia/Tokyo")
    )
    assert cells(zoned) == cells(zoned.to_pandas()) == {"at": ["2024-01-01 09:00:00+09:00"]}


def test_long_integers_with_gaps_stay_apart():
    ids = [2**60 + 1, None, 2**60 + 2]
    for column in (ids, pd.Series(ids, dtype="Int64"), pa.array(ids), pl.Series(ids)):
        assert cells({"id": column})["id"] == [str(ids[0]), None, str(ids[2])]
    assert cells(pa.table({"id": ids})) == cells({"id": ids})
    assert cells({"x": [2.0**60, 0.5], "n": [2**60, 1]}) == {"x": [2.0**60, 0.5], "n": [2**60, 1]}


def test_a_failing_stream_gives_its_reason():
    def broken():
        yield pa.record_batch({"x": [1]})
        raise OSError("the disk left")

    with pytest.raises(etude.FailedError, match="the disk left"):
        Dataset(pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), broken()))


def test_stages_count_rows_and_then_batches():
    assert batches(numbers().skip(1).take(7).batch(3)) == [[1, 2, 3], [4, 5, 6], [7]]
    assert batches(numbers().batch(3).skip(2).take(5)) == [[6, 7, 8], [9]]
    assert sorted(batches(numbers().batch(3).shuffle(1))) == batches(numbers().batch(3))
    assert list(numbers().skip(99)) == []
    later = numbers().batch(4).map(dict).shuffle().skip(1).prefetch()
    assert (numbers().batch_size, later.batch_size, later.rows, len(later)) == (None, 4, 6, 2)


def test_a_shuffle_is_one_order_so_its_parts_never_overlap():
    mixed = numbers(1000).shuffle(5)
    order = cells(mixed)["n"]
    assert sorted(order) == list(range(1000)) != order != cells(numbers(1000).shuffle(6))["n"]
    assert cells(mixed.take(300))["n"] + cells(mixed.skip(300))["n"] == order


def test_a_map_sees_each_chosen_row_once_in_each_pass():
    seen = []

    def double(row):
        seen.append(row["n"])
        return {"n": 2 * row["n"], "word": "ab"[row["n"] % 2]}

    def join(batch):
        return {"n": batch["n"] + len(batch["n"]), "words": [[word] * 2 for word in batch["word"]]}

    data = numbers().map(double).skip(5).batch(3).map(join)
    assert seen == []
    assert batches(data) == [[13, 15, 17], [18, 20]]
    assert next(iter(data))["words"].tolist() == [["b", "b"], ["a", "a"], ["b", "b"]]
    assert seen == [5, 6, 7, 8, 9, 5, 6, 7]


def test_prefetch_works_ahead_on_another_thread():
    threads, third = [], threading.Event()

    def note(batch):
        threads.append(threading.get_ident())
        if len(threads) == 3:
            third.set()
        return batch

    items = iter(numbers().batch(1).map(note).prefetch(2))
    assert next(items)["n"] == [0]
    assert third.wait(100)
    items.close()
    assert len(threads) == 3
    assert threading.get_ident() not in threads


def test_an_abandoned_pass_may_be_collected_by_its_own_map():
    abandoned, collected = threading.Event(), threading.Event()

    def collect(batch):
        if batch["n"][0] == 1 and abandoned.wait(100):
            gc.collect()
            collected.set()
        return batch

    cycle = [iter(numbers().batch(1).map(collect).prefetch())]
    cycle.append(cycle)
    next(cycle[0])
    gc.disable()
    del cycle
    abandoned.set()
    has_returned = collected.wait(100)
    gc.enable()
    assert has_returned


def test_training_maps_once_and_takes_the_batch(frame):
    sizes = []
    data = Dataset(frame).shuffle(3).batch(64).map(lambda batch: sizes.append(len(batch["y"])) or batch)
    frame.assign(n=range(300)).iloc[cells(numbers(300).shuffle(3))["n"], :-1].to_csv("mixed.csv", index=False)
    expected = weights("mixed.csv", set={"trainer.batch_size": 64})
    assert weights(data) == weights(data, set={"trainer.batch_size": 64}) == expected
    assert weights(Dataset("frame.csv").shuffle(3).batch(64)) == expected
    assert sizes == [64, 64, 64, 64, 44]
    with pytest.raises(InvalidError, match=r"trainer\.batch_size: it is 32.* batches of 64"):
        weights(data, set={"trainer.batch_size": 32})


def test_a_maps_rows_of_integers_can_be_tokens():
    def pad(batch):
        return {"ids": np.tile(batch["n"][:, None] % 3, len(batch["n"])), "y": batch["n"] % 2}

    lists = {"ids": [[n % 3] * (4 if n < 8 else 2) for n in range(10)], "y": [0, 1] * 5}
    settings = {"ids.type": "sequence", "ids.encoder.type": "embed", "trainer.batch_size": 4}
    assert weights(numbers().batch(4).map(pad), set=settings) == weights(lists, set=settings)


def test_a_maps_exception_comes_out():
    data = numbers().map(lambda row: 1 // 0).prefetch()
    for use in (list, weights):
        with pytest.raises(ZeroDivisionError):
            use(data)
    assert stores() == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"a": [1, 2], "b": [1]}, "'a' has 2 rows and 'b' has 1"),
        (lambda: {"a": 1}, "column 'a' must have a value for each row"),
        (lambda: {"a": np.zeros(2, complex)}, "column 'a' must have real numbers"),
        (lambda: {"a": np.zeros((2, 0))}, "column 'a': a row must take from 1 byte"),
        (lambda: {"a": {1, 2}}, "not be one set"),
        (lambda: list(numbers().map(lambda row: {})), "left no column"),
        (lambda: {}, "no columns"),
        (lambda: 3, "int is no data"),
        (lambda: "absent.parquet", "absent.parquet"),
        (lambda: pd.DataFrame([[1, 2]], columns=["a", "a"]), "'a' appears twice"),
        (lambda: pa.table([[1], [2]], names=["a", "a"]), "'a' appears twice"),
        (lambda: pa.table({"a": pa.array([[1, 2], None], pa.list_(pa.int8(), 2))}), "can have no nulls"),
        (lambda: numbers().batch(0), "at least 1"),
        (lambda: numbers().prefetch(0), "at least 1"),
        (lambda: numbers().take(-1), "from 0 up"),
        (lambda: numbers().batch(2).map(dict).batch(3), "batches of 2"),
        (lambda: numbers().map(lambda row: None), "must return a dict"),
        (lambda: numbers().batch(4).map(lambda batch: {"n": [1]}), "must keep the rows"),
        (lambda: numbers().batch(4).map(lambda batch: {f"n{batch['n'][0]}": batch["n"]}), "absent from"),
        (lambda: numbers().batch(4).map(lambda batch: {"n": np.eye(len(batch["n"]))}), "changes its shape"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(InvalidError, match=message):
        weights(make())


def test_equal_rows_share_a_store_that_lasts_while_in_use(frame):
    table = pa.Table.from_pandas(frame)
    data = Dataset(table)
    expected = weights(data)
    weights(table.to_reader(11))
    etude.command("cache", clear=True)
    assert len(stores()) == 1
    assert weights(data) == expected
    del data
    etude.command("cache", clear=True)
    assert stores() == []


@pytest.mark.parametrize(("limit", "kept"), [("1G", 1), ("0", 0)])
def test_workers_map_the_one_store(frame, monkeypatch, limit, kept):
    monkeypatch.setenv("ETUDE_CACHE_LIMIT", limit)
    search = {"parameters": {"trainer.learning_rate": {"space": "grid_search", "values": [0.1, 0.01]}}}
    etude.tune(
        Dataset(frame).batch(50), "y", SMALL | {"hyperopt": search}, output="study", jobs=2, quiet=True
    )
    assert len(stores()) == kept
    search["parameters"]["trainer.batch_size"] = {"space": "choice", "categories": [8, 16]}
    with pytest.raises(InvalidError, match="batches of 50"):
        etude.tune(Dataset(frame).batch(50), "y", {"hyperopt": search})
    assert "  batch_size: 50\n" in Path("study/best/config.yaml").read_text()


ON_THREE_WORKERS = """
import json, os, sys, etude
seen = []
def tokenize(batch):
    seen.append(batch["text"].tolist())
    return {"words": [text.split() for text in batch["text"]], "y": batch["y"]}
rows = {"text": [f"word{i} is {'good' if i % 2 else 'bad'}" for i in range(8)], "y": [0, 1] * 4}
data = etude.Dataset(rows).batch(3).map(tokenize)
etude.train(data, config=json.loads(sys.argv[1]), output=sys.argv[2], quiet=True)
assert seen == [rows["text"][:3], rows["text"][3:6], rows["text"][6:]]
"""


@pytest.mark.large
def test_eight_rows_train_a_text_classifier_on_three_workers():
    if not (
        shutil.which("mpirun.mpich")
        and Path(os.environ["ETUDE_LIBRARY"]).with_name("libetude_mpich.so").exists()
    ):
        pytest.skip("MPICH is not installed")
    config = {
        "input_features": [{"name": "words", "type": "text", "encoder": {"type": "embed"}}],
        "output_features": [{"name": "y", "type": "binary"}],
        "preprocessing": ALL_FOR_TRAINING,
        "trainer": {"epochs": 20, "learning_rate": 0.05, "shards": 3, "threads": 1},
    }
    script = [sys.executable, "-c", ON_THREE_WORKERS, json.dumps(config)]
    alone = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    can_isolate = (
        shutil.which("unshare") and not subprocess.run([*alone, "true"], capture_output=True).returncode
    )
    launcher = [*(alone if can_isolate else []), "mpirun.mpich", "-iface", "lo", "-n", "3"]
    subprocess.run(
        [*launcher, *script, "three"], check=True, timeout=120, env=os.environ | {"UCX_TLS": "self,posix"}
    )
    subprocess.run([*script, "one"], check=True, timeout=120)
    summary = json.loads(Path("three/summary.json").read_text())
    assert (summary["steps"], summary["metrics"]["training"]["y"]["accuracy"]) == (20 * 3, 1)
    model = "model/model.safetensors"
    assert Path("three", model).read_bytes() == Path("one", model).read_bytes()
    assert len(stores()) == 1
