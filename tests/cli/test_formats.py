"""Every format gives the clean CSV's result."""

import gzip
import json
import os
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support import (
    ROOT,
    etude,
    fruit,
    parse_table,
    predict,
    refused,
    train,
    weights,
    write_config,
    write_table,
)

DATA = Path(os.environ.get("ETUDE_TEST_DATA", ROOT.parent / "shared/data"))
COLUMNS = fruit(120)
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


def reader(key, value):
    return ["--set", f"preprocessing.reader.{key}={value}"]


def model_of(*data, inputs=None, **options):
    config = write_config(inputs or {"size": "number", "colour": "category"}, {"ripe": "binary"})
    etude("train", *data, "-c", config, "--overwrite", **options)
    return weights()


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def zstd(content):
    """Two frames, each of one uncompressed block."""
    halves = content[:100], content[100:]
    return b"".join(
        b"\x28\xb5\x2f\xfd\0\x38" + (len(half) << 3 | 1).to_bytes(3, "little") + half for half in halves
    )


def in_parts(clean):
    header, *lines = clean.splitlines(keepends=True)
    reordered = {name: cells[50:90] for name, cells in reversed(COLUMNS.items())}
    write("part-1.csv", header + b"".join(lines[:50]))
    write("part-2.csv", Path(write_table("part-2.csv", reordered)).read_text().replace(",", ";"))
    write("part-3.csv", gzip.compress(b"".join(lines[90:])))
    return ["part-1.csv", "part-2.csv", "part-3.csv"]


def as_archive(save):
    save("data.npz", **COLUMNS)
    return ["data.npz"]


def as_arrays():
    for name, cells in COLUMNS.items():
        np.save(f"{name}_0.npy", cells[:70])
        np.save(f"{name}_1.npy", cells[70:])
    return ["*.npy"]


def as_lines():
    files = [
        write(f"{name}.txt", "".join(f"{cell}\r\n" for cell in cells)) for name, cells in COLUMNS.items()
    ]
    return [*files, *reader("format", "lines")]


FORMS = {
    "gzip": lambda clean: [write("data.gz", gzip.compress(clean))],
    "zstd": lambda clean: [write("data.zst", zstd(clean))],
    "json lines": lambda _: [write("data.jsonl", json_lines(ROWS))],
    "json array": lambda _: [write("data.json", json.dumps(ROWS, indent=2).encode("utf-16"))],
    "json in parts": lambda _: [
        write("a", json_lines(ROWS[:9])),
        write("b", zstd(json.dumps(ROWS[9:]).encode())),
    ],
    "files": in_parts,
    "pattern": lambda clean: in_parts(clean) and ["part-*.csv"],
    "npz": lambda _: as_archive(np.savez),
    "compressed npz": lambda _: as_archive(np.savez_compressed),
    "npy": lambda _: as_arrays(),
    "lines": lambda _: as_lines(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_format_gives_the_model_and_the_cells_of_the_csv(form):
    expected = model_of(write_table("data.csv", COLUMNS))
    predictions = predict("run", "data.csv", "--keep", "id", "--keep", "price")
    data = FORMS[form](Path("data.csv").read_bytes())
    assert model_of(*data) == expected
    found = predict("run", *data, "--keep", "id", "--keep", "price")
    assert list(map(float, found.pop("price"))) == list(map(float, predictions.pop("price")))
    assert found == predictions


def test_standard_input_is_a_file():
    expected = model_of(write_table("data.csv", COLUMNS))
    assert model_of("-", input=json_lines(ROWS)) == expected
    piped = etude("predict", "run", "-", input=Path("data.csv").read_text()).stdout
    assert parse_table(piped) == predict("run", "data.csv")
    assert (
        "standard input:3: wrong number"
        in etude("predict", "run", "-", input="a,b\n1,2\n3\n", status=2).stderr
    )


def test_held_out_rows_may_be_several_files():
    parts = in_parts(Path(write_table("data.csv", COLUMNS)).read_bytes())
    summary = train(
        "data.csv",
        "--target",
        "ripe",
        "--validation",
        "part-[12].csv",
        "--test",
        parts[0],
        "--test",
        parts[2],
    )
    assert summary["rows"] == {"training": 120, "validation": 90, "test": 80}


@pytest.mark.parametrize(
    ("kind", "order"), [("<f4", "C"), (">f8", "F"), ("<f2", "C"), ("i1", "F"), (">i4", "C"), ("<i8", "F")]
)
def test_arrays_of_any_type_and_order_are_the_vectors_of_the_csv(kind, order):
    x = np.random.default_rng(1).integers(-99, 99, (120, 2, 3)) / (4 if "f" in kind else 1)
    texts = [" ".join(map(str, row.flat)) for row in x]
    expected = model_of(
        write_table("data.csv", {"x": texts, "ripe": COLUMNS["ripe"]}), inputs={"x": "vector"}
    )
    np.save("x_train.npy", np.asarray(x, kind, order=order))
    np.save("ripe_train.npy", COLUMNS["ripe"])
    assert model_of("x_train.npy", "ripe_train.npy", inputs={"x": "vector"}) == expected
    rows = [{"x": row.tolist(), "ripe": ripe} for row, ripe in zip(x, COLUMNS["ripe"], strict=True)]
    assert model_of(write("data.jsonl", json_lines(rows)), inputs={"x": "vector"}) == expected


def test_no_break_spaces_part_a_vectors_numbers_as_spaces_do():
    def model(space):
        texts = [f"{row % 7} {row % 9 + 1}{space}{100 + row}" for row in range(120)]
        path = write_table("data.csv", {"x": texts, "ripe": COLUMNS["ripe"]})
        return model_of(path, inputs={"x": "vector"})

    assert model("\N{NO-BREAK SPACE}") == model(" ")


@pytest.mark.parametrize("shape", [(120, 3), (120, 4, 3)])
def test_an_axis_splits_into_an_input_for_each_branch(shape):
    x = np.random.default_rng(2).normal(size=shape).astype("f4")
    branches = {f"x_{index}": x[..., index] for index in range(3)}
    inputs = dict.fromkeys(branches, "vector" if x.ndim > 2 else "number")
    np.savez("apart.npz", ripe=COLUMNS["ripe"], **branches)
    np.savez("whole.npz", ripe=COLUMNS["ripe"], x=x, unrelated=np.zeros(7))
    options = [*reader("split_axis", f"{{x: {x.ndim - 1}}}"), *reader("arrays", "[x, ripe]")]
    assert model_of("whole.npz", *options, inputs=inputs) == model_of("apart.npz", inputs=inputs)


def test_arrays_too_large_for_memory_go_through_files():
    numbers = np.arange(6 * 500).reshape(6, 500)
    for part, rows in enumerate(numbers):
        np.savez_compressed(f"part{part}.npz", n=rows, note=rows.astype("U3600"))
    model_of(write_table("data.csv", COLUMNS | {"n": COLUMNS["size"]}), inputs={"n": "number"})
    found = predict("run", "part*.npz", "--keep", "n", "--keep", "note")
    assert found["n"] == found["note"] == [str(number) for number in numbers.flat]


def test_files_named_by_language_are_columns():
    write("train.en.gz", gzip.compress(b'a, "b"\nc\td\n' * 20))
    write("train.de", "ja\nnein\n" * 20 + "\n")
    etude("train", "train.en.gz", "train.de", "--target", "de")
    assert predict("run", "train.en.gz", "--keep", "en")["en"] == ['a, "b"', "c\td"] * 20


def test_composed_and_decomposed_text_is_the_same():
    columns = {
        "größe": COLUMNS["size"],
        "café": [f"{colour}é" for colour in COLUMNS["colour"]],
        "ripe": COLUMNS["ripe"],
    }
    inputs = {"größe": "number", "café": "category"}
    expected = model_of(write_table("data.csv", columns), inputs=inputs)
    text = Path("data.csv").read_text(encoding="utf-8")
    assert (
        model_of(write("mac.csv", unicodedata.normalize("NFD", text[:999]) + text[999:]), inputs=inputs)
        == expected
    )
    assert predict("run", write("loud.csv", text.replace("größe,café", "GRÖSSE,CAFE\u0301"))) == predict(
        "run", "data.csv"
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.csv": 'size,note,y\n3,"big,\nround",0\n4,red,ripe,1\n'},
            "a.csv:4: wrong number of fields: expected 3, found 4",
        ),
        ({"a.csv": "x,y\n1,0\n2,1\n", "b.csv": "x,y\n\n3,0\n4\n"}, "b.csv:4: wrong number of fields"),
        (
            {"a.csv": "x,y\n1,0\n2,1\n", "b.csv": "x,y\n3,0\n\noops,1\n5,0\n"},
            "b.csv:4: column 'x': 'oops' is not a number",
        ),
        ({"a.csv": "x,y\n1,0\n", "b.csv": "z,y\n1,0\n"}, "b.csv:1: the files before it have no column 'z'"),
        ({"a.csv": "x,y\n1,0\n", "b.jsonl": '{"x": 1}'}, "a set has one format"),
        ({"a.jsonl": '{"x": 1}\n\n{"x": 2,}\n'}, "a.jsonl:3: not valid JSON: expected a key"),
        (
            {"a.jsonl": '{"x": 1, "y": 0}\n{"x": 2, "y": 1}\n{"x": "two", "y": 1}'},
            "a.jsonl:3: column 'x': 'two'",
        ),
        ({"a.json": '[{"x": 1},\n{"x": 2}'}, "a.json:2: the JSON is cut short"),
        ({"a.json": '{"x": {"0": 1, "1": 2}, "y": {"0": 1, "1": 0}}'}, 'orient="records"'),
        ({"a.en": "a\nb\nc\n", "a.de": "a\nb\n"}, "a.en has 3 lines and a.de has 2"),
        ({"a.zst": zstd(b"x,y\n" * 50)[:-1]}, "a.zst: the zstd data is damaged or cut short"),
        ({"a.csv": b"PAR1\x15\4"}, "this is a Parquet file"),
    ],
)
def test_a_fault_is_named_by_its_file_and_line(files, message):
    config = write_config({"x": "number"}, {"y": "binary"})
    assert message in refused("train", *(write(*file) for file in files.items()), "-c", config)


def test_faults_of_arrays_are_named():
    def refusal(*options, **arrays):
        np.savez("data.npz", y=[0, 1] * 5, **arrays)
        return refused("train", "data.npz", "--target", "y", *options)

    x = np.ones((10, 2)).cumsum(0)
    assert "'y' has 10 rows and 'x' has 4" in refusal(x=x[:4])
    assert "pickled Python objects" in refusal(x=x.astype(object))
    assert "only booleans, integers" in refusal(x=x.astype(complex))
    assert "has no axis 2" in refusal(*reader("split_axis", "{x: 2}"), x=x)
    assert "split_axis names none of its arrays, which are 'y' 'x'" in refusal(
        *reader("split_axis", "{z: 1}"), x=x
    )
    x[6, 1] = np.nan
    assert "row 7: column 'x': value 2 is missing" in refusal(x=x)
    write("data.npz", Path("data.npz").read_bytes().replace(np.float64(3).tobytes(), bytes(8)))
    assert "zip data is damaged" in refused("train", "data.npz", "--target", "y")
    with zipfile.ZipFile("book.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "")
    assert "an Excel workbook" in refused("train", "book.xlsx", "--target", "y")
    assert "fits the pattern *.tsv" in refused("train", "*.tsv", "--target", "y")


@pytest.mark.skipif(not (DATA / "multi30k").exists(), reason="ETUDE_TEST_DATA names the folder of data sets")
def test_public_sets_of_lines_and_json_need_no_conversion():
    model_of(write_table("data.csv", COLUMNS | {"en": COLUMNS["colour"]}), inputs={"en": "category"})
    pair = [DATA / f"multi30k/train.{language}.gz" for language in ("en", "de")]
    lines = gzip.decompress(pair[1].read_bytes()).decode().split("\n")[:-1]
    assert predict("run", *pair, "--keep", "de", "--exact-cells")["de"] == [
        line.strip().replace("\u00a0", " ") for line in lines
    ]

    model_of(write_table("data.csv", COLUMNS | {"title": COLUMNS["colour"]}), inputs={"title": "category"})
    papers = DATA / "scitldr/dev.jsonl"
    expected = [json.loads(line)["source"] for line in papers.read_text(encoding="utf-8").splitlines()]
    assert [json.loads(cell) for cell in predict("run", papers, "--keep", "source")["source"]] == expected
