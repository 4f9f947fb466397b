"""Arguments, help and refusals, before any data is read."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support import BINARY, ROOT, etude, fruit, fruit_task, refused, train, weights, write_table

COMMANDS = ["train", "tune", "trials", "evaluate", "predict", "init", "plan", "profile", "compare", "report"]
COMMANDS += ["download", "export", "cache", "keys"]


def test_version_is_the_projects():
    version = re.search(r"project\(etude VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert etude("--version").stdout == f"etude {version}\n"


def test_no_arguments_is_wrong_usage_with_the_overview():
    overview = etude("--help").stdout
    assert re.findall(r"^  (\w+)  ", overview, re.MULTILINE) == COMMANDS
    assert etude(status=2).stderr == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_only_documented_options(command):
    text = etude(command, "--help").stdout
    assert text == etude("help", command).stdout
    assert f"Examples:\n  etude {command}" in text
    manual = (ROOT / "docs/commands.md").read_text()
    for flag in re.findall(r"--[a-z_-]+", text):
        assert re.search(f"{flag}[` ]", manual), flag


@pytest.mark.parametrize("command", ["train", "evaluate", "predict", "init"])
def test_examples_in_the_help_get_as_far_as_opening_their_files(command):
    for line in etude(command, "--help").stdout.partition("Examples:\n")[2].splitlines():
        arguments = shlex.split(line.partition(">")[0])[1:]
        assert re.search(r"\.csv|\.yaml|\brun\b", refused(*arguments))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian x.csv", "did you mean 'train'?"),
        ("frobnicate", "unknown command 'frobnicate'"),
        ("train x.csv --targte y", "unknown option --targte; did you mean --target?"),
        ("train x.csv --over", "did you mean --overwrite?"),
        ("train x.csv --keep id", "--keep does not apply to train"),
        ("train x.csv --target", "--target needs a value"),
        ("train x.csv --target --json", "--target needs a value"),
        ("train x.csv -o ''", "-o needs a value"),
        ("train x.csv --seed 1.5", "--seed needs a whole number, not '1.5'"),
        ("train x.csv --seed 99999999999999999999", "out of range"),
        ("train x.csv --seed 1 --seed 2", "--seed is given twice"),
        ("train x.csv --json=yes", "--json takes no value"),
        ("train x.csv --target y z", "unexpected argument 'z'"),
        ("train --test a.csv b.csv x.csv", "unclear which files are DATA"),
        ("train --target y", "train needs DATA"),
        ("predict", "predict needs RUN"),
        ("predict run x.csv --json", "--json needs -o FILE"),
        ("train \udce9.csv", "DATA is not valid UTF-8"),
        ("train --target y -- --odd.csv", "--odd.csv: No such file"),
        ("compare a b --fail-above much", "--fail-above needs a percentage"),
        ("train x.csv --time-limit 1:30:00", "such as 90s, 5m or 2h, not '1:30:00'"),
        ("train x.csv --time-limit 5ms", "not '5ms'"),
        ("train x.csv --time-limit 0", "a time above zero"),
        ("train x.csv --time-limit inf", "not 'inf'"),
        ("train x.csv -o a --model_resume_path b", "resumed in its own folder"),
    ],
)
def test_wrong_usage_is_named(line, message):
    assert message in refused(*shlex.split(line))


def test_an_error_cannot_drive_the_terminal():
    assert "'\\x1b[2J\\x0a\\u009b'" in refused("\x1b[2J\n\x9b")


def test_ludwigs_flags_and_joined_values_mean_the_same():
    data, _, config = fruit_task()
    other = write_table("other.csv", fruit(50, seed=1))
    train(data, "-c", config, "--validation", other, "--test", other, "--seed", 7, "-o", "ours")
    files = [f"--training_set={data}", f"--validation_set={other}", f"--test_set={other}"]
    summary = train(*files, f"--config={config}", "--random_seed=7", "--output_directory", "theirs")
    assert summary["rows"] == {"training": 400, "validation": 50, "test": 50}
    assert weights("ours") == weights("theirs")
    expected = etude("predict", "ours", other).stdout
    assert etude("predict", "--dataset", other, "--model_path", "theirs").stdout == expected
    assert etude("predict", other, "-m", "theirs/model", "-o", "-").stdout == expected


def test_the_command_needs_neither_python_nor_mpi():
    needed = subprocess.run(["readelf", "-d", BINARY], capture_output=True, text=True, check=True).stdout
    assert not re.search(r"libpython|libmpi", needed)
    bare = {"PATH": "", "HOME": str(Path.cwd())}
    etude("train", write_table("data.csv", fruit(60)), "--target", "price", env=bare)
    assert len(etude("predict", "run", "data.csv", env=bare).stdout.splitlines()) == 61


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config.md").read_text() == etude("keys").stdout, "run: etude keys > docs/config.md"
