"""One step of gradient descent against NumPy: the loss is written out and differentiated numerically."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from support import (
    RAW,
    each_step,
    train,
    write_config,
    write_table,
)

RATE = 0.5
GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(10, 2)).round(2)
NUMBER = (2 * GENERATOR.normal(size=10)).round(2)
CLASS = np.array([0, 1, 0, 2, 0, 1, 0, 0, 1, 2])  # by falling frequency, as the classes are
TRUE = CLASS == 1
WEIGHT = np.array([0.5, 2, 0, 1, 3, 1, 1, 0.25, 4, 1])
KNOWN = np.array([1, 0, 0, 0, 1, 1, 1, 1, 0, 1], dtype=bool)  # 1, 4 and 1 in pieces of 4, 4 and 2 rows
TYPES = {"number": RAW, "gappy": RAW, "flag": {"type": "binary"}, "label": {"type": "category"}}


def descend(outputs, trainer=None, steps=1, **sections):
    """The weights before and after; each step takes all ten rows."""
    columns = {
        "p": X[:, 0],
        "q": X[:, 1],
        "w": WEIGHT,
        "number": NUMBER,
        "gappy": np.where(KNOWN, NUMBER.astype(str), ""),
    }
    write_table("data.csv", columns | {"flag": TRUE, "label": np.array(list("abc"))[CLASS]})
    outputs = {
        name: TYPES[name] | {"decoder": {"bias_initializer": "uniform"}} | keys
        for name, keys in outputs.items()
    }
    descent = {"epochs": steps, "batch_size": 10, "optimizer": {"type": "sgd"}, "should_shuffle": False}
    split = {"split": {"probabilities": [1, 0, 0]}} | sections.pop("preprocessing", {})
    config = write_config(
        {"p": RAW, "q": RAW}, outputs, (), descent | (trainer or {}), preprocessing=split, **sections
    )
    train("data.csv", "-c", config, "--set", "trainer.learning_rate=0", "-o", "before")
    train("data.csv", "-c", config, "--set", f"trainer.learning_rate={RATE}")
    models = [load_file(f"{run}/model/model.safetensors") for run in ("before", "run")]
    return [{name: tensor.astype(float) for name, tensor in model.items()} for model in models]


def flat(model):
    return np.concatenate([model[name].ravel() for name in sorted(model)])


def gradient(loss, model):
    slopes = {name: np.zeros(tensor.shape) for name, tensor in model.items()}
    for name, tensor in model.items():
        for place in np.ndindex(tensor.shape):
            nudge = np.zeros(tensor.shape)
            nudge[place] = 1e-6
            slopes[name][place] = (
                loss(model | {name: tensor + nudge}) - loss(model | {name: tensor - nudge})
            ) / 2e-6
    return flat(slopes)


def assert_descends(models, loss, penalty=lambda values: 0, limit=lambda slope: slope):
    before, after = models
    slope = limit(gradient(lambda model: loss(model) + penalty(flat(model)), before))
    assert flat(after) == pytest.approx(flat(before) - RATE * slope, abs=3e-6)
    assert each_step("combined/step_loss") == pytest.approx([loss(before)], rel=2e-6)


def scores(model, output, x=X):
    return x @ model[f"decoders.{output}.weight"].reshape(x.shape[1], -1) + model[f"decoders.{output}.bias"]


def errors(model, output="number", x=X):
    return scores(model, output, x)[:, 0] - NUMBER


def squared_error(model):
    return np.mean(errors(model) ** 2)


def linear_model(values):
    return {"decoders.number.bias": values[:1], "decoders.number.weight": values[1:]}


def chance_of_target(model, output, x=X):
    odds = np.exp(scores(model, output, x))
    if output == "flag":
        return np.where(TRUE, odds[:, 0], 1) / (1 + odds[:, 0])
    return odds[np.arange(10), CLASS] / odds.sum(1)


@pytest.mark.parametrize(
    ("loss", "of_error"),
    [
        ({"type": "mean_squared_error", "weight": 0.25}, lambda size: 0.25 * size**2),
        ({"type": "mean_absolute_error"}, lambda size: size),
        (
            {"type": "huber", "delta": 1.5},
            lambda size: np.where(size < 1.5, size**2 / 2, 1.5 * (size - 0.75)),
        ),
    ],
)
def test_losses_of_numbers(loss, of_error):
    assert_descends(descend({"number": {"loss": loss}}), lambda model: of_error(abs(errors(model))).mean())


@pytest.mark.parametrize(
    ("output", "loss", "factors", "gamma"),
    [
        ("flag", {"positive_class_weight": 3}, np.where(TRUE, 3, 1), 0),
        ("flag", {"type": "focal"}, np.where(TRUE, 0.25, 0.75), 2),
        ("flag", {"type": "focal", "alpha": None, "gamma": 0.5}, 1, 0.5),
        ("label", {"class_weights": [1, 2, 5]}, np.array([1, 2, 5])[CLASS], 0),
        ("label", {"class_weights": {"c": 4}}, np.array([1, 1, 4])[CLASS], 0),
        ("label", {"type": "focal", "gamma": 3}, 1, 3),
    ],
)
def test_losses_of_classes(output, loss, factors, gamma):
    def expected(model):
        chance = chance_of_target(model, output)
        return np.mean(-factors * (1 - chance) ** gamma * np.log(chance))

    assert_descends(descend({output: {"loss": loss}}), expected)


def test_sample_weights_multiply_each_rows_loss():
    models = descend({"number": {}}, preprocessing={"sample_weight_column": "w"})
    assert_descends(models, lambda model: np.mean(WEIGHT * errors(model) ** 2))


@pytest.mark.parametrize(
    ("kind", "l1", "l2"), [("l1", 0.3, 0), ("l2", 0, 0.3), ("l1_l2", 0.3, 0.3), (None, 0, 0)]
)
def test_regularisation_covers_biases_too_and_has_no_half(kind, l1, l2):
    models = descend({"number": {}}, {"regularization_type": kind, "regularization_lambda": 0.3})
    assert_descends(
        models, squared_error, penalty=lambda values: l1 * abs(values).sum() + l2 * (values**2).sum()
    )


def within_norm(slope, norm):
    assert np.linalg.norm(slope) > norm
    return slope * norm / np.linalg.norm(slope)


@pytest.mark.parametrize(
    ("clipping", "limit"),
    [
        ({"clipglobalnorm": 0.3}, lambda slope: within_norm(slope, 0.3)),
        ({"clipglobalnorm": 1000}, lambda slope: slope),
        ({"clipnorm": 0.2}, lambda slope: within_norm(slope, 0.2)),
        ({"clipglobalnorm": None, "clipvalue": 0.4}, lambda slope: slope.clip(-0.4, 0.4)),
        ({"clipvalue": 0.3}, lambda slope: within_norm(slope, 0.5).clip(-0.3, 0.3)),
    ],
)
def test_clipping_follows_regularisation(clipping, limit):
    models = descend({"number": {}}, {"gradient_clipping": clipping, "regularization_lambda": 0.3})
    assert_descends(models, squared_error, lambda values: 0.3 * (values**2).sum(), limit)


@pytest.mark.parametrize(
    "pieces",
    [
        {},
        {"batch_size": 4, "gradient_accumulation_steps": 3},
        {"batch_size": 4, "effective_batch_size": 12},
        {"shards": 3},
    ],
)
@pytest.mark.parametrize("norm", [None, 0.3])
def test_a_step_in_pieces_divides_by_all_its_targets_and_clips_once(pieces, norm):
    models = descend({"number": {}, "gappy": {}}, pieces | {"gradient_clipping": {"clipglobalnorm": norm}})
    assert_descends(
        models,
        lambda model: squared_error(model) + np.mean(errors(model, "gappy")[KNOWN] ** 2),
        limit=lambda slope: within_norm(slope, norm) if norm else slope,
    )


def test_a_dependent_output_reads_and_trains_the_others_last_hidden_values():
    hidden_layer = {"decoder": {"num_fc_layers": 1, "fc_output_size": 3, "fc_activation": "tanh"}}

    def loss(model):
        hidden = np.tanh(scores(model, "flag.fc.0"))
        flag = -np.log(chance_of_target(model, "flag", hidden)).mean()
        return flag + np.mean(errors(model, x=np.hstack([X, hidden])) ** 2)

    assert_descends(descend({"number": {"dependencies": ["flag"]}, "flag": hidden_layer}), loss)


@pytest.mark.parametrize(("optimizer", "memory", "share"), [("adagrad", 1, 1), ("rmsprop", 0.99, 0.01)])
def test_adaptive_optimizers_divide_by_the_root_of_past_squares(optimizer, memory, share):
    before, after = descend({"number": {}}, {"optimizer": {"type": optimizer}}, steps=3)
    values, squares = flat(before), 0
    for _ in range(3):
        slope = gradient(squared_error, linear_model(values))
        squares = memory * squares + share * slope**2
        values = values - RATE * slope / np.sqrt(squares)
    assert flat(after) == pytest.approx(values, abs=1e-4)


def test_weight_averaging_saves_a_moving_average_and_leaves_the_steps_alone():
    before, after = descend({"number": {}}, {"weight_averaging": 0.25}, steps=6)
    values = average = flat(before)
    for keep in (0, 1 / 10, 2 / 11, 0.25, 0.25, 0.25):
        values = values - RATE * gradient(squared_error, linear_model(values))
        average = keep * average + (1 - keep) * values
    assert flat(after) == pytest.approx(average, abs=1e-5)
