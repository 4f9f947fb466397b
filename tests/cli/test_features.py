"""Types of inputs and outputs, missing targets, and inference."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from support import etude, evaluate, floats, fruit, predict, train, write_config, write_table

TYPES = ["number", "binary", "category", "vector"]


def signal_in_every_type(rows=300):
    """Each column tells the same hidden side, 0 or 1."""
    random = np.random.default_rng(0)
    side = random.integers(2, size=rows)

    def noisy(centre):
        return (centre + random.normal(0, 0.05, rows)).round(3)

    return {
        "number": noisy(5 + 3 * side),
        "binary": np.where(side, "on", "off"),
        "category": np.where(side, "north", random.choice(["south", "west"], rows, p=[0.95, 0.05])),
        "vector": [f"{a} {b}" for a, b in zip(noisy(side), noisy(2 - side), strict=True)],
    }


@pytest.mark.parametrize("model", ["concat", pytest.param("default", marks=pytest.mark.large)])
@pytest.mark.parametrize("kind", TYPES)
def test_each_type_of_input_predicts_every_type_of_output(kind, model):
    table = signal_in_every_type()
    write_table("data.csv", table | {"x": table[kind]})
    trainer = {"epochs": 30, "validation_field": "combined", "validation_metric": "loss"}
    config = Path(write_config({"x": kind}, {name: name for name in TYPES}, trainer=trainer))
    if model == "default":
        config.write_text(
            yaml.safe_dump({k: v for k, v in yaml.safe_load(config.read_text()).items() if k != "combiner"})
        )
    train("data.csv", "-c", config)

    predicted = predict("run", "data.csv")
    assert np.abs(floats(predicted["number_predictions"]) - table["number"]).mean() < 0.3
    assert predicted["binary_predictions"] == list(table["binary"])
    assert np.mean(predicted["category_predictions"] == table["category"]) > 0.9
    vectors, truth = (
        floats([cell.split() for cell in cells])
        for cells in (predicted["vector_predictions"], table["vector"])
    )
    assert np.abs(vectors - truth).mean() < 0.15


def test_reported_metrics_are_those_of_the_predictions():
    table = fruit()
    outputs = {"price": "number", "ripe": "binary", "colour": "category"}
    train(write_table("data.csv", table), "-c", write_config({"size": "number"}, outputs))
    metrics, predicted = evaluate("run", "data.csv"), predict("run", "data.csv")

    errors = floats(predicted["price_predictions"]) - table["price"]
    assert metrics["price"]["root_mean_squared_error"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    for name in ("ripe", "colour"):
        right = np.array(predicted[f"{name}_predictions"]) == table[name]
        assert metrics[name]["accuracy"] == pytest.approx(right.mean())
        chances = floats(
            [predicted[f"{name}_probabilities_{label}"][row] for row, label in enumerate(table[name])]
        )
        assert metrics[name]["loss"] == pytest.approx(-np.log(chances).mean(), rel=1e-4)
    scores, ripe = floats(predicted["ripe_probabilities_yes"]), np.array(table["ripe"]) == "yes"
    pairs = np.sign(scores[ripe, None] - scores[None, ~ripe])
    assert metrics["ripe"]["roc_auc"] == pytest.approx((1 + pairs.mean()) / 2, abs=1e-4)


def test_loss_weights_decide_which_output_a_narrow_model_learns():
    a, b = np.random.default_rng(0).normal(size=(2, 400)).round(3)
    write_table("data.csv", {"a": a, "b": b, "first": a, "second": b})
    for favoured, other in (("first", "second"), ("second", "first")):
        weights = {favoured: 5, other: 0.05}
        outputs = {
            name: {"type": "number", "loss": {"weight": weights[name]}} for name in ("first", "second")
        }
        trainer = {"epochs": 40, "validation_field": "combined", "validation_metric": "loss"}
        one_unit = {"type": "concat", "num_fc_layers": 1, "output_size": 1, "activation": "tanh"}
        config = write_config({"a": "number", "b": "number"}, outputs, trainer=trainer, combiner=one_unit)
        scores = train("data.csv", "-c", config, "-o", favoured)["metrics"]["test"]
        assert scores[favoured]["r2"] > 0.8
        assert scores[other]["r2"] < 0.2
        weighted = sum(weight * scores[name]["loss"] for name, weight in weights.items())
        assert scores["combined"]["loss"] == pytest.approx(weighted, rel=1e-5)


@pytest.mark.parametrize("positive", ["keep", "toss"])
def test_two_words_are_two_classes_and_random_ones_cannot_be_learnt(positive):
    random = np.random.default_rng(0)
    labels = random.choice(["keep", "toss"], 5000)
    write_table("data.csv", {"x": random.normal(size=5000).round(3), "y": labels})
    target = {"type": "binary", "preprocessing": {"fallback_true_label": positive}}
    summary = train("data.csv", "-c", write_config({"x": "number"}, {"y": target}))
    assert summary["metrics"]["test"]["y"]["accuracy"] == pytest.approx(0.5, abs=0.06)
    predicted = np.array(predict("run", "data.csv")["y_predictions"])
    assert set(predicted) <= {"keep", "toss"}
    recall = np.mean(predicted[labels == positive] == positive)
    assert evaluate("run", "data.csv")["y"]["recall"] == pytest.approx(recall)


def test_the_positive_word_is_reported_when_it_had_to_be_chosen():
    write_table("data.csv", {"x": range(60), "y": ["keep", "toss", "toss"] * 20})
    assert "keep" in etude("train", "data.csv", "-c", write_config({"x": "number"}, {"y": "binary"})).stderr


def rows_scored(summary, output):
    return sum(split[output]["rows"] for split in summary["metrics"].values())


def test_rows_without_their_only_target_are_left_out_and_counted():
    table = fruit(100)
    table["price"][:20] = [""] * 20
    config = write_config({"size": "number"}, {"price": "number"})
    done = etude("train", write_table("data.csv", table), "-c", config, "--json")
    assert rows_scored(json.loads(done.stdout), "price") == 80
    assert "target" in done.stderr

    done = etude("evaluate", "run", "data.csv", "--json")
    assert " 20 " in done.stderr
    whole = write_table("whole.csv", {name: cells[20:] for name, cells in table.items()})
    assert json.loads(done.stdout)["metrics"]["full"]["price"] == pytest.approx(
        evaluate("run", whole)["price"]
    )


def test_a_missing_target_is_masked_while_the_other_still_counts():
    table = fruit(100)
    truth = floats(table["price"])
    table["price"][:20] = [""] * 20
    trainer = {"epochs": 150, "learning_rate": 0.05}
    outputs = {"price": {"type": "number", "preprocessing": {"normalization": "zscore"}}, "ripe": "binary"}
    config = write_config({"size": "number", "colour": "category"}, outputs, trainer=trainer)
    summary = train(write_table("data.csv", table), "-c", config)
    assert (rows_scored(summary, "price"), rows_scored(summary, "ripe")) == (80, 100)
    # Had the gaps been filled with zero or the mean, the fit would be pulled towards it.
    assert np.abs(floats(predict("run", "data.csv")["price_predictions"]) - truth).mean() < 2.5


@pytest.mark.large
def test_init_infers_types_and_leaves_out_keys_and_constants():
    write_table("data.csv", fruit() | {"country": ["FR"] * 400})
    done = etude("init", "data.csv", "--target", "price")
    config = yaml.safe_load(done.stdout)
    types = {feature["name"]: feature["type"] for feature in config["input_features"]}
    assert types == {"size": "number", "colour": "category", "ripe": "binary"}
    assert [(feature["name"], feature["type"]) for feature in config["output_features"]] == [
        ("price", "number")
    ]
    assert "identifiers: id" in done.stderr
    assert "constant or empty: country" in done.stderr
    assert json.loads(etude("init", "data.csv", "--target", "price", "--json").stdout) == config

    Path("config.yaml").write_text(done.stdout)
    assert train("data.csv", "-c", "config.yaml")["metrics"]["test"]["price"]["r2"] > 0.9
