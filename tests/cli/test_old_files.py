"""Files of earlier releases keep working. `fixtures/N` holds a model and a checkpoint of format version N.

When a version rises, add its folder with `python tests/cli/test_old_files.py N`, and change no older one.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from support import etude, floats, fruit, history, predict, resumed_step, train, write_table

FORMATS = Path(__file__).resolve().parent / "fixtures"
VERSIONS = sorted(folder.name for folder in FORMATS.glob("*"))
SAVED_STEP, LAST_STEP = 7, 12  # an epoch has five
COLUMNS = ("price_predictions", "ripe_probabilities_yes")


def results():
    predicted = predict("run", "data.csv")
    return {name: floats(predicted[name][:8]).tolist() for name in COLUMNS} | {
        "losses": [entry["metrics"]["validation"]["combined"]["loss"] for entry in history()]
    }


def resume():
    return etude("train", "data.csv", "--resume", "--set", f"trainer.train_steps={LAST_STEP}")


def unpack(version):
    shutil.copytree(FORMATS / version, "run")
    shutil.move("run/data.csv", "data.csv")
    return json.loads(Path("run/expected.json").read_text())


def test_there_is_a_folder_for_each_version():
    train(write_table("data.csv", fruit(60)), "--target", "ripe", "--set", "trainer.epochs=1")
    model = json.loads(Path("run/model/model.json").read_text())["version"]
    checkpoint = int.from_bytes(Path("run/checkpoints/latest.ckpt").read_bytes()[8:16], "little")
    assert {"1", str(model), str(checkpoint)} <= set(VERSIONS)


@pytest.mark.parametrize("version", VERSIONS)
def test_an_old_model_predicts_as_it_did(version):
    expected = unpack(version)["saved"]
    predicted = predict("run", "data.csv")
    for name in COLUMNS:
        assert floats(predicted[name][:8]) == pytest.approx(expected[name], rel=1e-4)


@pytest.mark.parametrize("version", VERSIONS)
def test_an_old_checkpoint_goes_on_as_it_would_have(version):
    expected = unpack(version)["resumed"]
    assert resumed_step(resume()) == SAVED_STEP
    for name, values in results().items():
        assert values == pytest.approx(expected[name], rel=1e-3), name


def add_version(version):
    """The default model, made small and smooth, so that another processor's rounding stays small too."""
    settings = [
        "combiner={type: tabm, num_members: 2, num_fc_layers: 1, output_size: 8, activation: tanh}",
        "combiner.norm=batch",
        f"trainer={{train_steps: {SAVED_STEP}, schedule_epochs: 3, batch_size: 9, learning_rate: 0.02}}",
        "trainer.optimizer.eps=0.001",
    ]
    write_table("data.csv", fruit(60))
    train(
        "data.csv", "--target", "price", "--target", "ripe", "--threads", 1, *(f"--set={s}" for s in settings)
    )
    folder = FORMATS / version
    folder.mkdir(parents=True)
    shutil.copy("data.csv", folder)
    for part in ("model", "checkpoints"):
        shutil.copytree(Path("run", part), folder / part)
    saved = results()
    resume()
    (folder / "expected.json").write_text(json.dumps({"saved": saved, "resumed": results()}, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["ETUDE_CACHE"] = scratch
        add_version(sys.argv[1])
