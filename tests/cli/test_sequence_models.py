"""Convolutions, pooling and reducers over texts and signals, against their twins in PyTorch."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

import twins
from support import (
    RAW,
    etude,
    floats,
    outcome,
    predict,
    refused,
    resumed_step,
    train,
    write_config,
    write_table,
)

RANDOM = np.random.default_rng(3)
CLASS = np.array([0, 1, 0, 2, 0, 1, 0, 0, 1, 2, 0, 1])  # by falling frequency, as the classes are
LENGTHS = [5, 1, 9, 3, 14, 2, 7, 4, 11, 6, 8, 10]
# Word n is the nth commonest, so its id is n + 4.
SENTENCES = np.split(
    RANDOM.permutation(np.repeat(range(7), [20, 16, 14, 11, 9, 7, 3])), np.cumsum(LENGTHS)[:-1]
)
SIGNALS = RANDOM.normal(size=(12, 40, 3)).round(2)
RAGGED = [signal[: 2 * length + 1] for signal, length in zip(SIGNALS, LENGTHS, strict=True)]
NO_LAYERS = {"num_fc_layers": 0}


def words(sentences):
    return [" ".join(f"w{word}" for word in sentence) for sentence in sentences]


def text(**encoder):
    return {"type": "text", "encoder": {"embedding_size": 6, "embedding_initializer": "normal"} | encoder}


def series(preprocessing=None, **encoder):
    return {
        "type": "timeseries",
        "preprocessing": {"normalization": None} | (preprocessing or {}),
        "encoder": encoder,
    }


def task(trainer=None, **inputs):
    columns = {
        "words": words(SENTENCES),
        "others": words(SENTENCES[::-1]),
        "signal": SIGNALS.tolist(),
        "ragged": [signal.tolist() for signal in RAGGED],
        "label": ["abc"[number] for number in CLASS],
    }
    rows = (json.dumps(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True))
    Path("data.jsonl").write_text("\n".join(rows) + "\n")
    return ["data.jsonl", "-c", write_config(inputs, {"label": "category"}, layers=(), trainer=trainer)]


def reducers():
    return task(
        words=text(type="embed", reduce_output="attention"),
        others=text(type="embed", reduce_output="last"),
        ragged=series(
            {"padding": "left"}, num_conv_layers=1, num_filters=2, reduce_output="concat", **NO_LAYERS
        ),
    )


def tied_parallel_cnn():
    encoder = {"num_filters": 5, "reduce_output": "max", "fc_layers": [{"output_size": 7}]}
    return task(others={"type": "text", "tied": "words"}, words=text(**encoder))


def stacked_cnn():
    return task(ragged=series(type="stacked_cnn", num_filters=6, activation="tanh"))


def odd_layers():
    layers = [
        {"filter_size": 3, "padding": "causal", "dilation_rate": 2, "norm": "batch", "use_bias": False},
        {"filter_size": 4, "strides": 2, "pool_size": 3, "pool_strides": 2, "pool_function": "mean"},
        {"filter_size": 3, "padding": "valid", "norm": "layer", "activation": "gelu"},
    ]
    return task(
        ragged=series(
            type="stacked_cnn", conv_layers=layers, num_filters=5, reduce_output="mean", **NO_LAYERS
        )
    )


def branches():
    layers = [{"pool_size": None}, {"pool_size": 2}]
    shape = {"conv_layers": layers, "num_filters": 4, "filter_size": 8, "padding": "valid"}
    return task(
        signal=series(type="stacked_cnn", reduce_output="concat", num_fc_layers=1, output_size=5, **shape),
        words=text(type="stacked_parallel_cnn", num_stacked_layers=2, num_filters=3, reduce_output=None),
    )


TASKS = {one.__name__: one for one in (reducers, tied_parallel_cnn, stacked_cnn, odd_layers, branches)}


@pytest.mark.parametrize("name", TASKS)
def test_outputs_and_gradients_match_pytorch(name):
    twins.check("sequences", name, TASKS[name])


def test_a_prediction_does_not_depend_on_the_rows_beside_it():
    arguments = odd_layers()
    train(*arguments)
    together = floats(predict("run", "data.jsonl")["label_probabilities_a"])
    rows = Path("data.jsonl").read_text().splitlines(keepends=True)
    Path("few.jsonl").write_text(rows[8] + rows[1] + rows[4])
    assert (
        floats(predict("run", "few.jsonl")["label_probabilities_a"]).tolist() == together[[8, 1, 4]].tolist()
    )


def test_a_resumed_run_ends_as_the_unbroken_one():
    arguments = task(
        {"batch_size": 4},
        words=text(num_filters=4, dropout=0.2, num_fc_layers=1, output_size=4),
        others={"type": "text", "tied": "words"},
        ragged=series(
            type="stacked_cnn", num_conv_layers=2, num_filters=4, norm="batch", dropout=0.2, **NO_LAYERS
        ),
    )
    train(*arguments, "-o", "unbroken")
    train(*arguments, "--set", "trainer.epochs=1")
    assert resumed_step(etude("train", *arguments, "--resume")) > 0
    assert outcome() == outcome("unbroken")


def test_tied_inputs_of_any_type_have_one_set_of_weights():
    columns = {name: SIGNALS[:, place, 0] for place, name in enumerate("pqr")} | {"y": CLASS}
    curve = RAW | {"encoder": {"type": "ple", "num_bins": 3, "output_size": 2}}
    inputs = {"p": curve, "q": curve | {"tied": "p"}, "r": curve}
    train(write_table("data.csv", columns), "-c", write_config(inputs, {"y": "number"}))
    tensors = load_file("run/model/model.safetensors")
    assert {name.split(".")[1] for name in tensors if name.startswith("encoders.")} == {"p", "r"}
    assert tensors["combiner.fc.0.weight"].shape[0] == 6


def test_a_tied_text_is_prepared_as_its_leader_is():
    inputs = [{"name": "others", "type": "text", "tied": "words"}, {"name": "words"} | text(type="embed")]
    config = {"input_features": inputs, "output_features": [{"name": "label", "type": "category"}]}
    Path("tied.json").write_text(json.dumps(config))
    done = etude("train", task()[0], "-c", "tied.json", "--set", "trainer.epochs=1")
    follower, leader = yaml.safe_load(Path("run/config.yaml").read_text())["input_features"]
    assert (follower["preprocessing"], follower["encoder"]) == (leader["preprocessing"], leader["encoder"])
    assert "replaces its own" not in done.stderr


def test_shards_draw_the_same_dropout():
    arguments = task(words=text(num_filters=4, dropout=0.3, pool_size=2, **NO_LAYERS))
    for shards in (1, 3):
        train(
            *arguments,
            "--set",
            f"trainer.shards={shards}",
            "--set",
            "trainer.optimizer={type: sgd}",
            "-o",
            shards,
        )
    whole, split = (load_file(f"{shards}/model/model.safetensors") for shards in (1, 3))
    for name, values in whole.items():
        np.testing.assert_allclose(split[name], values, atol=1e-5, err_msg=name)


def test_mixed_precision_rounds_wide_convolutions(monkeypatch):
    monkeypatch.setenv("ETUDE_BFLOAT16", "simulate")
    layers = [{"strides": 1}, {"strides": 2}]
    arguments = task(
        ragged=series(
            type="stacked_cnn",
            conv_layers=layers,
            num_filters=64,
            reduce_output="mean",
            activation="tanh",
            **NO_LAYERS,
        )
    )
    start, exact = twins.descend(arguments, 0, "start"), twins.descend(arguments, 1, "exact")
    mixed = twins.descend([*arguments, "--set", "trainer.use_mixed_precision=true"], 1, "mixed")
    for name in ("encoders.ragged.conv.0.weight", "encoders.ragged.conv.1.weight"):
        error = np.linalg.norm(mixed[name] - exact[name]) / np.linalg.norm(start[name] - exact[name])
        assert 1e-4 < error < 2e-2


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (
            {"signal": series(num_conv_layers=1, filter_size=41, padding="valid")},
            "encoders.signal.conv.0: filter_size spans 41 steps",
        ),
        (
            {"signal": series(type="stacked_cnn", num_conv_layers=3, pool_size=8, pool_padding="valid")},
            "encoders.signal.conv.1: pool_size spans 8 steps",
        ),
        ({"words": text(padding="valid")}, "encoders.words.conv.1: its result has other lengths"),
        ({"words": text(conv_layers=[])}, "conv_layers is empty"),
        ({"words": text() | {"tied": "nothing"}}, "tied to nothing, which is not an input"),
        ({"words": text() | {"tied": "signal"}, "signal": series()}, "which has another type"),
        ({"words": text() | {"tied": "others"}, "others": text() | {"tied": "words"}}, "circle"),
        ({"signal": series(type="dense"), "ragged": series() | {"tied": "signal"}}, "different shapes"),
    ],
)
def test_a_model_that_cannot_fit_is_refused(inputs, cause):
    assert cause in refused("train", *task(**inputs))


def test_a_text_without_spaces_is_inferred_and_cut_into_characters():
    random = np.random.default_rng(0)
    letters = list("这个电影的故事演员音乐很是不太とてもです")
    marks = random.choice(["好", "差"], 40)
    columns = {
        "name": ["".join(random.choice(letters, 3)) for _ in marks],
        "review": ["".join(random.choice(letters, 20)) + mark for mark in marks],
        "parted": [" ".join("".join(random.choice(letters, 2)) for _ in range(9)) for _ in marks],
        "y": marks,
    }
    config = json.loads(etude("init", write_table("data.csv", columns), "--target", "y", "--json").stdout)
    tokenizers = {each["name"]: each.get("preprocessing") for each in config["input_features"]}
    assert tokenizers == {"review": {"tokenizer": "characters"}, "parted": None}


def test_a_processor_without_bfloat16_trains_as_if_it_had_not_been_asked():
    arguments = task(ragged=series(type="stacked_cnn", num_conv_layers=1, num_filters=64, **NO_LAYERS))
    summary = train(*arguments, "--set", "trainer.use_mixed_precision=true", "-o", "asked")
    if summary["engine"]["precision"] != "float32":
        pytest.skip("this processor has bfloat16")
    train(*arguments, "-o", "plain")
    asked, plain = (load_file(f"{run}/model/model.safetensors") for run in ("asked", "plain"))
    np.testing.assert_equal(asked, plain)


def test_a_key_that_is_overruled_is_named():
    inputs = {"words": text(type="cnnrnn", pool_size=4, num_filters=4, state_size=4, reduce_output=None)}
    outputs = {"label": "category", "others": {"type": "set", "reduce_input": "max"}}
    log = etude("train", task()[0], "-c", write_config(inputs, outputs)).stderr
    assert "words.encoder.pool_size: has no effect while `num_conv_layers` is null" in log
    assert "the reduce_input of label reduces it, for others too" in log
