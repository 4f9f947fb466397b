"""Pretrained encoders, against what pytorch/pretrained.py recorded from transformers and timm."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from safetensors.numpy import load_file, save_file

import checkpoints
from mock_hub import Hub, use_hub
from support import (
    ROOT,
    each_step,
    etude,
    evaluate,
    features,
    floats,
    outcome,
    parse_table,
    predict,
    python,
    refused,
    room_for,
    snapshot,
    train,
    weights,
    write_table,
)
from twins import FOLDER, digest

RANDOM = np.random.default_rng(0)
LABELS = list("aaaabbbc")
TEXTS = [" ".join(RANDOM.choice([*checkpoints.WORDS, "cats", "zebra"], n)) for n in (1, 9, 4, 7, 2, 11, 3, 5)]
SIZES = [(80, 80), (96, 120), (200, 160), (40, 50), (100, 80), (64, 64), (150, 120), (160, 320)]
PICTURES = [Image.fromarray(RANDOM.integers(0, 256, (5, 7, 3), np.uint8)).resize(size) for size in SIZES]
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "classifier_dropout": 0}
TUNED = NO_DROPOUT | {"trainable": True}

# The checkpoint, the encoder's keys, the steps and the rate.
CASES = {
    "bert": (checkpoints.bert, TUNED | {"type": "bert"}, 10, 0.2),
    "distilbert": (checkpoints.distilbert, TUNED | {"type": "distilbert"}, 10, 0.2),
    "roberta": (checkpoints.roberta, TUNED | {"type": "roberta"}, 10, 0.2),
    "mean": (
        checkpoints.headless_bert,
        TUNED | {"type": "auto_transformer", "reduce_output": "mean"},
        10,
        0.1,
    ),
    "frozen_mean": (checkpoints.headless_bert, {"type": "auto_transformer"}, 10, 0.2),
    "frozen_bert": (checkpoints.bert, {"type": "bert", "reduce_output": "cls_pooled"}, 10, 0.2),
    "resnet18": (checkpoints.timm_resnet18, {"type": "resnet"}, 3, 0.01),
    "frozen_resnet18": (checkpoints.timm_resnet18, {"type": "resnet", "trainable": False}, 10, 0.01),
    "resnet50": (checkpoints.resnet50, {"type": "resnet"}, 1, 0.01),
}
EXPORTED = ["bert", "distilbert", "roberta", "frozen_bert", "resnet50"]


def task(encoder, steps=2, rate=0.2, output="category", labels=LABELS, extra=None, trainer=None, **keys):
    """Gradient descent on all rows at once, from a head of zeros. `keys` are the input's."""
    kind, cells = "text", TEXTS
    if encoder["type"] == "resnet":
        kind, cells = "image", [f"{row}.png" for row in range(len(PICTURES))]
        for picture, name in zip(PICTURES, cells, strict=True):
            picture.save(name)
    encoder = {"pretrained_model_name_or_path": "base"} | encoder
    if isinstance(output, str):
        output = {"type": output, "decoder": {"weights_initializer": "zeros"}}
    descent = {"epochs": steps, "learning_rate": rate, "batch_size": 8, "shards": 1, "weight_averaging": 0}
    descent |= {"optimizer": {"type": "sgd"}, "learning_rate_scheduler": {"decay": None}}
    config = {
        "input_features": features(x={"type": kind, "encoder": encoder} | keys, **extra or {}),
        "output_features": features(y=output),
        "preprocessing": {"split": {"probabilities": [1, 0, 0]}},
        "trainer": descent | (trainer or {}),
    }
    Path("config.yaml").write_text(yaml.safe_dump(config))
    columns = {"x": cells, "y": labels, "n": range(8), "other": TEXTS[::-1]}
    return [write_table("data.csv", columns), "-c", "config.yaml"]


def probabilities(run="run"):
    table = predict(run, "data.csv")
    return np.stack([floats(table[f"y_probabilities_{label}"]) for label in "abc"], axis=1)


def losses(run="run"):
    return each_step("combined/step_loss", run)


def recorded(name):
    return json.loads((FOLDER / "pretrained.json").read_text())[name]


def digest_of_all(tensors):
    return np.sum([digest(name, tensors[name]) for name in tensors], axis=0).tolist()


@pytest.mark.parametrize("name", CASES)
def test_an_encoder_trains_and_exports_as_in_the_python_library(name):
    write, *settings = CASES[name]
    write()
    train(*task(*settings))
    expected = recorded(name)
    shutil.rmtree("base")  # the saved model is self-contained
    assert losses() == pytest.approx(expected["losses"], rel=1e-4)
    np.testing.assert_allclose(probabilities(), expected["probabilities"], rtol=0, atol=1e-4)
    if name in EXPORTED:
        etude("export", "run", "--format", "huggingface", "-o", "out")
        found = digest_of_all(load_file("out/model.safetensors"))
        assert found == pytest.approx(expected["tensors"], abs=2e-3)
        described = json.loads(Path("out/config.json").read_text())
        assert described["architectures"] == [expected["class"]]
        assert described["id2label"] == {"0": "a", "1": "b", "2": "c"}


# ---- Checkpoints ----

BERT = TUNED | {"type": "bert"}
FROZEN = {"type": "bert"}


def rewrite(change):
    save_file(change(load_file("base/model.safetensors")), "base/model.safetensors")


def write_narrow(path, tensors, dtype):
    """The header's length is odd, so nothing is aligned."""
    header, data = {}, b""
    for name, values in tensors.items():
        narrow = values.astype("<f2") if dtype == "F16" else (values.view("<u4") >> 16).astype("<u2")
        place = [len(data), len(data) + narrow.nbytes]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": place}
        data += narrow.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


def test_shards_of_float16_and_bfloat16_give_their_values():
    checkpoints.bert()
    rewrite(lambda all: all | {"bert.pooler.dense.bias": np.linspace(-1e-4, 1e-4, 12, dtype=np.float32)})
    tensors = load_file("base/model.safetensors")
    halves = {name: values for name, values in tensors.items() if "layer.0" not in name}
    brains = {name: values for name, values in tensors.items() if name not in halves}
    rounded = {name: values.astype("<f2").astype("<f4") for name, values in halves.items()}
    rounded |= {name: (values.view("<u4") >> 16 << 16).view("<f4") for name, values in brains.items()}
    rewrite(lambda _: rounded)
    train(*task(BERT), "-o", "whole")
    Path("base/model.safetensors").unlink()
    write_narrow("base/a.safetensors", halves, "F16")
    write_narrow("base/b.safetensors", brains, "BF16")
    index = dict.fromkeys(halves, "a.safetensors") | dict.fromkeys(brains, "b.safetensors")
    Path("base/model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
    train(*task(BERT))
    assert weights() == weights("whole")


def test_old_names_of_norms_and_tensors_of_integers_are_no_obstacle():
    checkpoints.bert()
    train(*task(BERT), "-o", "new")

    def aged(tensors):
        old = {n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): n for n in tensors}
        return {name: tensors[new] for name, new in old.items()} | {"position_ids": np.arange(3)}

    rewrite(aged)
    train(*task(BERT))
    assert weights() == weights("new")


QUERY = "bert.encoder.layer.1.attention.self.query.weight"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda all: {name: all[name] for name in all if name != QUERY}, "lack the tensor `encoder.layer.1."),
        (lambda all: all | {QUERY: all[QUERY][:6]}, "has the shape [6, 12], but [12, 12] is needed"),
        (lambda all: all | {QUERY: all[QUERY].astype(np.int8)}, "is not of float32, float16 or bfloat16"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, message):
    checkpoints.bert()
    rewrite(change)
    assert message in refused("train", *task(BERT))


def test_a_pickle_is_refused():
    checkpoints.bert()
    Path("base/model.safetensors").rename("base/pytorch_model.bin")
    assert "pickle" in refused("train", *task(BERT))


@pytest.mark.parametrize(
    ("described", "encoder", "keys", "message"),
    [
        ({"model_type": "gpt2"}, {"type": "auto_transformer"}, {}, "the architecture 'gpt2'"),
        ({}, {"type": "roberta"}, {}, "needs the encoder bert"),
        ({"model_type": None, "architecture": "vit_base"}, {"type": "resnet"}, {}, "'vit_base'"),
        ({"position_embedding_type": "relative_key"}, FROZEN, {}, 'position_embedding_type "relative_key"'),
        ({"hidden_act": "gelu_new"}, FROZEN, {}, "gelu_new"),
        ({"num_attention_heads": 0}, FROZEN, {}, "num_attention_heads"),
        ({"vocab_size": 5}, FROZEN, {}, "a table of 5 tokens"),
        ({}, FROZEN | {"num_attention_heads": 2}, {}, "base has the num_attention_heads 3"),
        ({}, FROZEN, {"preprocessing": {"tokenizer": "space"}}, "its own tokenizer"),
        ({}, FROZEN, {"preprocessing": {"sequence_length": 19}}, "takes up to 18 tokens"),
    ],
)
def test_a_model_that_etude_would_compute_wrongly_is_refused(described, encoder, keys, message):
    checkpoints.bert(**described)
    assert message in refused("train", *task(encoder, **keys))


def test_random_weights_need_none_from_the_checkpoint():
    checkpoints.bert()
    Path("base/model.safetensors").unlink()
    train(*task(FROZEN | {"use_pretrained": False, "hidden_size": 6}, steps=20))
    assert load_file("run/model/model.safetensors")["encoders.x.embedding.table"].shape[1] == 6
    assert losses()[-1] < losses()[0]


# ---- Frozen encoders ----


def encodes(*arguments):
    return "once, as its encoder is frozen" in etude("train", *arguments, "--overwrite").stderr


def test_a_frozen_encoder_runs_once_until_its_weights_or_tokens_change():
    checkpoints.bert()
    assert encodes(*task(FROZEN))
    first = weights()
    assert not encodes(*task(FROZEN, rate=0.1), "--seed", 5)
    assert not encodes(*task(FROZEN))
    assert weights() == first
    assert Path("run/checkpoints/latest.ckpt").stat().st_size < Path("base/model.safetensors").stat().st_size
    assert encodes(*task(FROZEN, preprocessing={"max_sequence_length": 4}))
    rewrite(lambda all: all | {QUERY: -all[QUERY]})
    assert encodes(*task(FROZEN))
    assert weights() != first


def test_a_frozen_encoder_resumes_only_on_the_weights_that_it_began_with():
    checkpoints.bert()
    arguments = task(FROZEN, steps=4)
    train(*arguments, "-o", "whole")
    train(*arguments, "--set", "trainer.epochs=2", "--set", "trainer.schedule_epochs=4")
    rewrite(lambda all: all | {QUERY: -all[QUERY]})
    assert "frozen encoder have changed" in etude("train", *arguments, "--resume", status=2).stderr
    shutil.rmtree("base")
    checkpoints.bert()  # other files with the first content
    train(*arguments, "--resume")
    assert weights() == weights("whole")


@pytest.mark.large
def test_a_head_is_not_saved_with_another_encoder_than_it_learnt_on():
    shutil.copytree(checkpoints.bert(), "newer")
    rewrite(lambda all: all | {QUERY: -all[QUERY]})
    task(FROZEN)
    update = "lambda _: shutil.copytree('newer', 'base', dirs_exist_ok=True)"
    done = python(
        f"import shutil; etude.train('data.csv', config='config.yaml', output='run', callbacks=[{update}])"
    )
    assert "frozen encoder have changed" in done.stderr
    assert not Path("run/model/model.safetensors").exists()


@pytest.mark.parametrize("reducer", ["max", "attention", "concat", None])
def test_stored_outputs_are_what_frozen_layers_give(reducer):
    checkpoints.bert()
    train(*task(FROZEN | {"reduce_output": reducer}, rate=0.02, trainer={"shards": 2}), "-o", "stored")
    frozen = {"layers_to_freeze_regex": "embedding|positions|segments|blocks", "shards": 2}
    train(*task(BERT | {"reduce_output": reducer}, rate=0.02, trainer=frozen))
    np.testing.assert_allclose(probabilities("stored"), probabilities(), rtol=0, atol=1e-6)


def test_a_frozen_encoder_sees_augmented_images_anew():
    checkpoints.timm_resnet18()
    frozen = CASES["frozen_resnet18"][1]
    assert not encodes(*task(frozen, rate=0.01, augmentation=[{"type": "random_horizontal_flip"}]))
    assert losses()[1] != pytest.approx(recorded("frozen_resnet18")["losses"][1], rel=1e-5)
    kept = load_file("run/model/model.safetensors")["encoders.x.conv1.norm.running_mean"]
    assert (kept == load_file("base/model.safetensors")["bn1.running_mean"]).all()


def test_a_fine_tuned_encoder_can_be_frozen_in_a_later_run():
    checkpoints.bert()
    arguments = task(BERT)
    train(*arguments, "-o", "tuned")
    shutil.rmtree("base")
    assert encodes(arguments[0], "--from", "tuned", "--set", "x.encoder={type: bert, trainable: false}")
    before, after = (load_file(f"{run}/model/model.safetensors") for run in ("tuned", "run"))
    assert {name for name in before if (before[name] != after[name]).any()} == {
        "decoders.y.weight",
        "decoders.y.bias",
    }


# ---- With the rest of Etude ----


@pytest.mark.parametrize("trainable", [False, True])
def test_a_run_resumes_and_repeats_bit_for_bit(trainable):
    checkpoints.bert()
    arguments = task(FROZEN | {"trainable": trainable}, steps=4, trainer={"batch_size": 3})
    train(*arguments, "-o", "whole")
    train(*arguments, "--set", "trainer.epochs=2", "--set", "trainer.schedule_epochs=4")
    train(*arguments, "--resume")
    assert outcome() == outcome("whole")
    train("data.csv", "-c", "whole/config.yaml", "-o", "again")
    assert weights("again") == weights("whole")


@pytest.mark.large
@pytest.mark.parametrize("trainable", [False, True])
@pytest.mark.parametrize("output", ["category", "text"])
def test_an_encoder_combines_with_other_features(output, trainable):
    checkpoints.bert()
    extra = {"n": "number", "other": {"type": "text", "tied": "x"}}
    adam = {"optimizer": {"type": "adam"}}
    arguments = task(FROZEN | {"trainable": trainable}, 8, 0.002, {"type": output}, extra=extra, trainer=adam)
    write_table("test.csv", {"x": TEXTS[:3], "y": LABELS[:3], "n": range(3), "other": TEXTS[:3]})
    summary = train(*arguments, "--test", "test.csv")
    assert losses()[-1] < losses()[0]
    loss = summary["metrics"]["test"]["y"]["loss"]
    assert evaluate("run", "test.csv")["y"]["loss"] == pytest.approx(loss, rel=1e-5)


@pytest.mark.large
@pytest.mark.parametrize("name", ["bert", "frozen_mean", "frozen_resnet18"])
def test_the_library_predicts_rows_from_memory_as_the_command_does(name):
    write, encoder, _, rate = CASES[name]
    write()
    train(*task(encoder, rate=rate))
    cells = parse_table(Path("data.csv").read_text())["x"]
    done = python(
        "sys.modules['pandas'] = None; model = etude.load('run')\n"
        f"for cell in {cells}: print(*model.predict({{'x': [cell]}})['y_probabilities_a'])"
    )
    assert floats(done.stdout.split()) == pytest.approx(probabilities()[:, 0], abs=1e-6), done.stderr


@pytest.mark.parametrize("combiner", [[], ["--set", "combiner.type=concat"]])
def test_fine_tuning_has_a_gentle_rate_by_default(combiner):
    checkpoints.distilbert()
    encoder = "{type: distilbert, pretrained_model_name_or_path: base, trainable: true}"
    data = write_table("data.csv", {"x": TEXTS * 2, "y": LABELS * 2})
    train(data, "--target", "y", "--set", "x.type=text", "--set", f"x.encoder={encoder}", *combiner)
    trainer = yaml.safe_load(Path("run/config.yaml").read_text())["trainer"]
    assert (trainer["learning_rate"], trainer["optimizer"]["type"]) == (5e-5, "adamw")
    assert trainer["learning_rate_scheduler"]["decay"] == "linear"
    assert trainer["learning_rate_scheduler"]["warmup_fraction"] > 0


@pytest.mark.parametrize("trainable", [False, True])
def test_a_search_delivers_a_whole_model(trainable):
    checkpoints.bert()
    arguments = task(FROZEN | {"trainable": trainable})
    space = "hyperopt.parameters={trainer.learning_rate: {space: grid_search, values: [0.01, 0.1, 0.2]}}"
    etude("tune", *arguments, "--validation", "data.csv", "--set", space, "--jobs", 2, "-o", "study")
    assert len(list(Path(os.environ["ETUDE_CACHE"]).glob("*.derived/*"))) == (not trainable)
    shutil.rmtree("base")
    assert "the folder `best` in it" in refused("export", "study", "-o", "out")
    best = min(trial["score"] for trial in json.loads(etude("trials", "study", "--json").stdout))
    assert evaluate("study/best", "data.csv")["y"]["loss"] == pytest.approx(best, rel=1e-5)


def test_a_search_downloads_in_sight_and_before_any_trial(monkeypatch, tmp_path):
    files = {path.name: path.read_bytes() for path in Path(checkpoints.bert()).iterdir()}
    arguments = task(BERT | {"pretrained_model_name_or_path": "acme/bert"})
    search = ["tune", *arguments, "--validation", "data.csv", "--trials", 2, "--jobs", 2, "-o", "study"]
    with Hub() as hub:
        use_hub(hub, tmp_path / "hf", monkeypatch)
        hub.publish("acme/bert", files)
        hub.blobs = dict.fromkeys(hub.blobs, b"?" * len(files["model.safetensors"]))
        assert "does not match its hash" in etude(*search, status=1).stderr
        assert not Path("study/study.db").exists()
        hub.publish("acme/bert", files)
        assert "downloading model.safetensors of acme/bert" in etude(*search).stderr


@pytest.mark.large
@pytest.mark.parametrize("name", ["sst2", "flowers", "frozen"])
def test_an_example_runs(name):
    {"sst2": checkpoints.distilbert, "flowers": checkpoints.timm_resnet18, "frozen": checkpoints.bert}[name]()
    task({"type": "resnet"})
    column, cells = ("image", [f"{row}.png" for row in range(8)]) if name == "flowers" else ("text", TEXTS)
    summary = train(
        write_table("data.csv", {column: cells * 3, "label": LABELS * 3}),
        *("-c", ROOT / f"examples/pretrained/{name}.yaml"),
        *("--set", f"{column}.encoder.pretrained_model_name_or_path=base", "--set", "trainer.epochs=1"),
    )
    assert summary["status"] == "completed"


# ---- Export ----


@pytest.mark.parametrize(("kind", "labels"), [("binary", ["no", "yes"] * 4), ("number", range(100, 180, 10))])
def test_an_exported_head_gives_the_same_predictions(kind, labels):
    checkpoints.bert()
    train(*task(BERT, output=kind, labels=labels))
    etude("export", "run", "-o", "out")
    ours, theirs = load_file("run/model/model.safetensors"), load_file("out/model.safetensors")
    pooled = RANDOM.normal(size=12)
    (score,) = pooled @ ours["decoders.y.weight"] + ours["decoders.y.bias"]
    expected = [0, score] if kind == "binary" else [np.mean(labels) + np.std(labels, ddof=1) * score]
    assert theirs["classifier.weight"] @ pooled + theirs["classifier.bias"] == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize(
    ("encoder", "keys", "message"),
    [
        (FROZEN, {}, "must be cls_pooled"),
        (BERT, {"extra": {"n": "number"}}, "one input and one output"),
        (
            BERT,
            {"output": {"type": "category", "decoder": {"num_fc_layers": 1}}},
            "no place for decoders.y.fc",
        ),
    ],
)
def test_a_model_of_another_shape_is_not_exported(encoder, keys, message):
    checkpoints.bert()
    train(*task(encoder, **keys), "-o", "model")
    assert message in refused("export", "model", "-o", "out")
    assert not Path("out").exists()


def test_an_export_tells_what_its_tokenizer_leaves_undone():
    checkpoints.bert()
    train(*task(BERT, preprocessing={"lowercase": True, "prefix": "one "}))
    told = etude("export", "run", "-o", "out").stderr
    assert "lower-case each text" in told
    assert "put 'one ' before each text" in told


def test_images_that_transformers_cannot_prepare_are_refused_before_anything_is_written():
    checkpoints.timm_resnet18()
    train(*task(CASES["frozen_resnet18"][1], preprocessing={"height": 32, "width": 40}), "-o", "model")
    assert "to a square" in refused("export", "model", "-o", "out")
    assert not Path("out").exists()


def test_an_export_overwrites_only_when_told_and_can_be_fine_tuned():
    checkpoints.bert()
    train(*task(BERT), "-o", "first")
    assert "--overwrite" in refused("export", "first", "-o", "base")
    Path("own").mkdir()
    Path("own/tokenizer.json").touch()
    assert "holds a tokenizer.json" in refused("export", "first", "-o", "own")
    before = snapshot("base")
    assert (
        "too large"
        in etude("export", "first", "-o", "base", "--overwrite", status=1, **room_for(4000)).stderr
    )
    assert snapshot("base") == before
    assert "Etude's" in refused("export", "first", "-o", "first/model", "--overwrite")
    etude("export", "first", "-o", "base", "--overwrite")
    train(*task(BERT, rate=0))
    first, second = (load_file(f"{run}/model/model.safetensors") for run in ("first", "run"))
    assert all((first[name] == second[name]).all() for name in first if name.startswith("encoders"))


def test_a_model_of_the_first_format_predicts_as_it_did():
    """It is the run of the case `distilbert`."""
    task(BERT)
    found = probabilities(ROOT / "tests/cli/fixtures/1/pretrained")
    np.testing.assert_allclose(found, recorded("distilbert")["probabilities"], rtol=0, atol=1e-4)
