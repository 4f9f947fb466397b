"""A search's section, the built-in space, and the ensemble.

`python tests/cli/test_search.py` wrote the fixtures of format version 1.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml

from studies import RATE, fruit_study, grid, trials, tune
from support import evaluate, floats, fruit, predict, refused, train, write_config, write_table

FIXTURES = Path(__file__).resolve().parent / "fixtures/1"
NUMBERS = {"space": "choice", "categories": [3, 4]}


def best_config():
    return yaml.safe_load(Path("study/best/config.yaml").read_text())


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [
        ({"trainer.learning_rat": NUMBERS}, "did you mean `learning_rate`?"),
        ({"size.encoder.output_siz": NUMBERS}, "output_siz"),
        ({"combiner.fc_layers.2.output_size": NUMBERS}, "neither the name nor the index"),
        ({"trainer.optimizer.betas": NUMBERS}, "expected a list"),
        ({"hyperopt.executor.num_samples": NUMBERS}, "the search's own keys"),
    ],
)
def test_a_parameter_that_cannot_work_is_refused_before_data_is_read(parameters, complaint):
    config = fruit_study(RATE | parameters)[1:]
    (name,) = parameters
    line = [text.strip() for text in Path("config.yaml").read_text().split("\n")].index(f"{name}:") + 1
    message = refused("tune", "missing.csv", *config)
    assert f"config.yaml:{line}: hyperopt.parameters.{name}: " in message
    assert complaint in message


def test_what_only_the_data_can_tell_is_refused_before_a_trial():
    arguments = ["tune", write_table("data.csv", fruit(60)), "--target", "ripe", "--set"]
    for section, complaint in [
        ({"parameters": {"sise.encoder.type": NUMBERS}}, "hyperopt.parameters.sise.encoder.type: "),
        (
            {"metric": "accuracy", "goal": "minimize"},
            "hyperopt.goal: the metric `accuracy` is one to maximize",
        ),
        ({"metric": "bleu"}, "hyperopt.metric: "),
        ({"output_feature": "size"}, "hyperopt.output_feature: there is no output feature named 'size'"),
    ]:
        assert complaint in refused(*arguments, f"hyperopt={json.dumps(section)}")


def test_parameters_set_lists_fragments_and_several_keys():
    widths = ["combiner.fc_layers.0.output_size", "colour.encoder.embedding_size"]
    parameters = {
        "combiner.fc_layers.1.output_size": {"space": "int", "lower": 5, "upper": 5, "when": {"deep": True}},
        "deep": {"space": "choice", "categories": [True], "keys": []},
        "width": {"space": "qrandint", "lower": 1, "upper": 3, "q": 2, "keys": widths},
        ".": {"space": "choice", "categories": [{"training": {"optimizer": {"type": "sgd"}}}]},
        "trainer.optimizer.momentum": {"space": "quniform", "lower": 0.25, "upper": 0.35, "q": 0.1},
    }
    tune(*fruit_study(parameters, rows=60, trainer={"epochs": 1}))
    config = best_config()
    assert [layer["output_size"] for layer in config["combiner"]["fc_layers"]] == [2, 5]
    assert config["input_features"][1]["encoder"]["embedding_size"] == 2
    assert config["trainer"]["optimizer"].items() >= {"type": "sgd", "momentum": 0.3}.items()
    assert len(trials()) == 1
    assert "hyperopt" not in config


def test_ludwigs_older_sections_run():
    section = {
        "parameters": {"training.learning_rate": {"space": "loguniform", "lower": 0.001, "upper": 0.1}},
        "sampler": {
            "type": "ray",
            "num_samples": 3,
            "search_alg": {"type": "hyperopt", "random_state_seed": 1},
        },
        "executor": {"type": "ray", "gpu_resources_per_trial": 0},
    }
    config = write_config({"size": "number"}, {"ripe": "binary"}, hyperopt=section)
    tune(write_table("data.csv", fruit(60)), "-c", config)
    assert len(trials()) == 3
    assert best_config()["trainer"]["learning_rate"] == trials()[0]["params"]["training.learning_rate"]


def test_the_built_in_space_starts_with_the_default_model():
    table = fruit(120) | {
        "note": [f"a {word} fruit, number {i % 7}" for i, word in enumerate(fruit(120)["colour"])]
    }
    arguments = [
        write_table("data.csv", table),
        "--target",
        "price",
        "--set",
        "trainer={epochs: 1, batch_size: 64}",
    ]
    arguments += ["--set", "note.type=text"]
    tune(*arguments, "--trials", 1)
    train(*arguments)
    default, first = yaml.safe_load(Path("run/config.yaml").read_text()), best_config()
    for section in ("input_features", "output_features", "combiner"):
        assert first[section] == default[section]
    params = trials()[0]["params"]
    assert params["trainer.learning_rate"] == default["trainer"]["learning_rate"]
    assert {"combiner.dropout", "number.encoder.num_bins", "text.encoder.dropout"} <= set(params)
    assert "trainer.batch_size" not in params
    tune(*arguments, "--trials", 4, "--resume")
    assert [trial["status"] for trial in trials()] == ["completed"] * 4


def ensemble_study(rows):
    parameters = grid(trainer__learning_rate=[0.01, 0.03], combiner__fc_layers__0__output_size=[2, 3, 5])
    inputs = {"size": "number", "colour": "category"}
    outputs = {"price": {"type": "number", "preprocessing": {"normalization": "zscore"}}, "ripe": "binary"}
    config = write_config(inputs, outputs, hyperopt={"parameters": parameters})
    return [write_table("data.csv", fruit(rows)), "-c", config, "--ensemble"]


def test_an_ensemble_is_the_weighted_mean_of_its_members():
    ensemble = tune(*ensemble_study(300))["ensemble"]
    shutil.move("study/ensemble", "moved")
    assert len(ensemble["members"]) > 1
    together = predict("moved", "data.csv")
    alone = [
        (one["weight"], predict(f"moved/trial_{one['trial']}", "data.csv")) for one in ensemble["members"]
    ]
    for column in ("price_predictions", "ripe_probabilities_yes"):
        mean = sum(weight * floats(table[column]) for weight, table in alone)
        assert floats(together[column]) == pytest.approx(mean, rel=1e-5)
    error = np.mean((floats(together["price_predictions"]) - fruit(300)["price"]) ** 2)
    assert evaluate("moved", "data.csv")["price"]["mean_squared_error"] == pytest.approx(error, rel=1e-4)
    assert evaluate("moved", "data.csv", "--split", "test") == ensemble["metrics"]["test"]
    assert ensemble["metrics"]["validation"]["combined"]["loss"] < trials()[0]["score"]
    assert "give its folder `best`" in refused("predict", "study", "data.csv")


def test_an_old_ensemble_predicts_as_it_did():
    shutil.copytree(FIXTURES / "ensemble", "ensemble")
    data, listing = write_table("data.csv", fruit(5)), Path("ensemble/ensemble.json")
    expected = json.loads(Path("ensemble/expected.json").read_text())
    assert floats(predict("ensemble", data)["price_predictions"]) == pytest.approx(expected, rel=1e-4)
    sound = json.loads(listing.read_text())
    for change, complaint in [
        ({"version": 2}, "format version 2"),
        ({"members": []}, "damaged"),
        ({"members": [{"trial": 99, "weight": 1}]}, "trial_99 does not exist"),
    ]:
        listing.write_text(json.dumps(sound | change))
        assert complaint in refused("predict", "ensemble", data)


def program_study(count):
    search = {"parameters": {"x": {"space": "uniform", "lower": 0, "upper": 1}}}
    Path("space.yaml").write_text(yaml.safe_dump({"hyperopt": search}))
    return ["-c", "space.yaml", "--resume", "--trials", count, "--", "echo", "loss={x}"]


def test_an_old_study_goes_on():
    shutil.copytree(FIXTURES / "study", "study")
    before = trials()
    assert [trial["score"] for trial in before] == sorted(trial["params"]["x"] for trial in before)
    tune(*program_study(12))
    assert len(trials()) == 12
    assert all(trial in trials() for trial in before)


def write_fixtures():
    tune(*ensemble_study(300))
    shutil.copytree("study/ensemble", FIXTURES / "ensemble")
    expected = floats(predict("study/ensemble", write_table("data.csv", fruit(5)))["price_predictions"])
    (FIXTURES / "ensemble/expected.json").write_text(json.dumps(expected.tolist()) + "\n")
    shutil.rmtree("study")
    tune(*program_study(4))
    (FIXTURES / "study").mkdir()
    shutil.copy("study/study.db", FIXTURES / "study")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["ETUDE_CACHE"] = scratch
        write_fixtures()
