"""The shared library, as a C program meets it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import LIBRARY, ROOT, etude, floats, fruit, predict, train, weights, write_table

pytestmark = pytest.mark.large  # the sanitizers' build of the command has no part in them
HEADERS = sorted((ROOT / "include/etude").glob("*.h"))
STRICT = ["-std=c99", "-Wall", "-Wpedantic", "-Werror", f"-I{ROOT}/include"]


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compile_and_run(source, *arguments):
    Path("program.c").write_text(source)
    output_of(
        "cc", *STRICT, "program.c", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-pthread", "-o", "program"
    )
    return output_of("./program", *arguments)


def examples_of(page):
    return re.findall(r"```c\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_it_exports_its_headers_and_all_that_it_ever_did():
    listing = output_of("nm", "--dynamic", "--defined-only", "--with-symbol-versions", LIBRARY)
    exported = {name for _, kind, name in map(str.split, listing.splitlines()) if kind != "A"}
    text = "".join(header.read_text() for header in HEADERS)
    declared = set(re.findall(r"^ETUDE_API [^(]*?(\w+)\(", text, re.MULTILINE))
    assert {name.partition("@@ETUDE_")[0] for name in exported} == declared
    released = {
        name
        for path in (ROOT / "tests/cli/fixtures").glob("*/symbols.txt")
        for name in path.read_text().split()
    }
    assert released == exported


def test_each_header_stands_alone():
    output_of("cc", *STRICT, "-fsyntax-only", *HEADERS)


def test_the_examples_run_and_train_as_the_command_and_python_do():
    rows = fruit(200)
    write_table("fruit.csv", {name: rows[name] for name in ("size", "colour", "ripe")})
    trained, predicted, tuned = map(compile_and_run, examples_of("library.md"))
    assert [json.loads(line)["epoch"] for line in trained.splitlines()[:5]] == [1, 2, 3, 4, 5]

    train("fruit.csv", "--target", "ripe", "--set", "trainer.epochs=5", "--seed", 7, "-o", "command")
    script = (
        "import etude; etude.train('fruit.csv', 'ripe', {'trainer': {'epochs': 5}}, seed=7, output='python')"
    )
    package = {"PYTHONPATH": str(ROOT / "python"), "ETUDE_LIBRARY": str(LIBRARY)}
    output_of(sys.executable, "-B", "-c", script, env=os.environ | package)
    assert weights("run") == weights("command") == weights("python")

    expected = predict("run", write_table("one.csv", {"size": [61.5], "colour": ["red"]}))
    label, probability = predicted.split()
    assert [label] == expected["ripe_predictions"]
    assert np.float32(probability) == floats(expected["ripe_probability"]).astype(np.float32)

    best = json.loads(etude("trials", "study", "--json").stdout)[0]
    assert best["params"]["x"] == pytest.approx(2, abs=0.3)
    assert "pruned" in tuned

    Path("rows.csv").write_text(Path("fruit.csv").read_text().partition("\n")[2])
    source = (ROOT / "examples/library/serve.c").read_text()
    served = compile_and_run(source, '{"model": "run"}', "rows.csv", "size", "colour")
    assert served.split() == predict("run", "fruit.csv")["ripe_predictions"]


def test_the_example_of_data_sets_trains():
    (source,) = examples_of("datasets.md")
    compile_and_run(source)
    assert json.loads(Path("squares/summary.json").read_text())["steps"] > 0
