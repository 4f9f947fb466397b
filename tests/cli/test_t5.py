"""T5 with tiny random weights, against what pytorch/t5.py recorded from transformers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file, save_file

import checkpoints
from support import ROOT, each_step, etude, evaluate, features, floats, predict, refused, train, write_table
from tiny_tokenizers import CORPUS, unigram
from twins import FOLDER, digest

WIDTH, HEADS, HEAD_WIDTH, INNER, BUCKETS = 12, 2, 5, 20, 8
TOKENIZER = unigram()
TOKENS = len(TOKENIZER["model"]["vocab"]) + 3
RANDOM = np.random.default_rng(0)
WORDS = CORPUS.split()[:24]
SOURCES = [" ".join(RANDOM.choice(WORDS, count)) for count in (1, 30, 4, 7, 2, 11, 3, 5)]
TARGETS = [" ".join(RANDOM.choice([*WORDS, "{"], count)) for count in (1, 2, 6, 1, 2, 3, 1, 2)]
PREFIX, STEPS, RATE, MOST_TOKENS = "summarize: ", 10, 0.3, 12


def stack(name, blocks, attentions, widening):
    inner = HEADS * HEAD_WIDTH
    shapes = {
        f"{name}.final_layer_norm": (WIDTH,),
        f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias": (BUCKETS, HEADS),
    }
    for block in range(blocks):
        layers = [f"{name}.block.{block}.layer.{number}" for number in range(len(attentions) + 1)]
        shapes |= {f"{layer}.layer_norm": (WIDTH,) for layer in layers}
        for layer, kind in zip(layers, attentions, strict=False):
            shapes |= {f"{layer}.{kind}.{part}": (inner, WIDTH) for part in "qkv"}
            shapes[f"{layer}.{kind}.o"] = (WIDTH, inner)
        shapes |= {f"{layers[-1]}.DenseReluDense.{part}": (INNER, WIDTH) for part in widening}
        shapes[f"{layers[-1]}.DenseReluDense.wo"] = (WIDTH, INNER)
    return shapes


def t5(flan=False, **changes):
    config = {
        "model_type": "t5",
        "vocab_size": TOKENS,
        "d_model": WIDTH,
        "d_kv": HEAD_WIDTH,
        "d_ff": INNER,
        "num_heads": HEADS,
        "num_layers": 2 + flan,
        "relative_attention_num_buckets": BUCKETS,
        "relative_attention_max_distance": 16,
        "layer_norm_epsilon": 0.01,
        "decoder_start_token_id": 0,
    }
    widening = ["wi_0", "wi_1"] if flan else ["wi"]
    shapes = {"shared": (TOKENS, WIDTH)} | stack("encoder", 2 + flan, ["SelfAttention"], widening)
    shapes |= stack("decoder", 2, ["SelfAttention", "EncDecAttention"], widening)
    if flan:
        config |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 2}
        shapes["lm_head"] = (TOKENS, WIDTH)
    named = {f"{name}.weight": shape for name, shape in shapes.items()}
    checkpoints.write("base", config | changes, named, tokenizer=TOKENIZER)
    # With other sizes than T5's first ones, training is so chaotic that float32 alone changes the tenth loss.
    tensors = load_file("base/model.safetensors")
    for name, values in tensors.items():
        values *= HEAD_WIDTH**-0.5 if ".q." in name else WIDTH**0.5 if name == "shared.weight" else 1
    save_file(tensors, "base/model.safetensors", {"format": "pt"})


def task(encoder=None, output=None, steps=STEPS, trainer=None, **inputs):
    """Gradient descent on all rows at once."""
    encoder = {"type": "t5", "pretrained_model_name_or_path": "base", "dropout_rate": 0} | (encoder or {})
    source = {"type": "text", "encoder": encoder, "preprocessing": {"prefix": PREFIX}}
    descent = {"epochs": steps, "learning_rate": RATE, "batch_size": 8, "weight_averaging": 0}
    descent |= {"optimizer": {"type": "sgd"}, "learning_rate_scheduler": {"decay": None}}
    config = {
        "input_features": features(x=source, **inputs),
        "output_features": features(
            y=output or {"type": "text", "decoder": {"max_sequence_length": MOST_TOKENS}}
        ),
        "preprocessing": {"split": {"probabilities": [1, 0, 0]}},
        "trainer": descent | (trainer or {}),
    }
    Path("config.yaml").write_text(yaml.safe_dump(config))
    columns = {"x": SOURCES, "y": TARGETS, "n": range(8), "label": list("aaaabbbc")}
    return [write_table("data.csv", columns), "-c", "config.yaml"]


def losses():
    return each_step("combined/step_loss")


def recorded(name):
    return json.loads((FOLDER / "t5.json").read_text())[name]


def resolved():
    return yaml.safe_load(Path("run/config.yaml").read_text())


def lengths_of(tensors):
    return np.sum([digest(name, values) for name, values in tensors.items()], axis=0).tolist()


# Whether it is a Flan-T5, and the encoder's keys.
CASES = {
    "t5": (False, {}),
    "flan": (True, {"type": "auto_transformer"}),
    "frozen": (False, {"trainable": False}),
}
CLASSIFIER = {"type": "category", "column": "label", "decoder": {"weights_initializer": "zeros"}}


@pytest.mark.parametrize("name", CASES)
def test_t5_trains_writes_and_exports_as_in_transformers(name):
    flan, encoder = CASES[name]
    t5(flan)
    assert ("once, as its encoder is frozen" in etude("train", *task(encoder)).stderr) == (name == "frozen")
    shutil.rmtree("base")  # the saved model is self-contained
    expected = recorded(name)
    assert losses() == pytest.approx(expected["losses"], rel=1e-4)
    assert evaluate("run", "data.csv")["y"]["loss"] == pytest.approx(expected["loss"], rel=1e-4)
    written = predict("run", "data.csv")
    assert written["y_predictions"] == expected["texts"]
    assert floats(written["y_log_probability"]) == pytest.approx(expected["scores"], rel=1e-4)
    etude("export", "run", "--format", "huggingface", "-o", "out")
    assert lengths_of(load_file("out/model.safetensors")) == pytest.approx(expected["tensors"], abs=2e-3)
    described = json.loads(Path("out/config.json").read_text())
    assert described["architectures"] == ["T5ForConditionalGeneration"]
    assert (described["tie_word_embeddings"], described["prefix"]) == (not flan, PREFIX)


def test_the_encoder_alone_serves_another_output():
    t5()
    train(*task({"trainable": True}, CLASSIFIER))
    assert losses() == pytest.approx(recorded("classifier")["losses"], rel=1e-4)
    assert not any("cross_attention" in name for name in load_file("run/model/model.safetensors"))
    assert "decoder must be the checkpoint's own" in etude("export", "run", "-o", "out", status=2).stderr


def test_a_frozen_encoder_gives_the_same_first_steps_from_its_stored_outputs():
    t5()
    train(*task({}, CLASSIFIER, steps=2))
    assert losses() == pytest.approx(recorded("classifier")["losses"][:2], rel=1e-4)


def test_a_beam_finds_likelier_texts_than_greedy_search():
    t5()
    found = []
    for width in (1, 8):
        decoder = {"max_sequence_length": MOST_TOKENS, "beam_width": width, "beam_length_penalty": 0}
        train(*task(output={"type": "text", "decoder": decoder}), "--overwrite")
        found.append(floats(predict("run", "data.csv")["y_log_probability"]))
    assert np.all(found[1] >= found[0] - 1e-5)
    assert found[1].sum() > found[0].sum()


def test_other_inputs_start_without_effect_and_are_learnt():
    t5()
    train(*task(steps=3, n="number"))
    expected = recorded("t5")["losses"]
    assert losses()[0] == pytest.approx(expected[0], rel=1e-4)
    assert load_file("run/model/model.safetensors")["decoders.y.vector.weight"].any()


def test_shards_draw_the_same_dropout():
    t5(flan=True)
    found = []
    for shards in (1, 2):
        train(*task({"dropout_rate": 0.2}, steps=2, trainer={"shards": shards}), "--overwrite")
        found.append(losses())
    assert found[0] == pytest.approx(found[1], rel=1e-4)
    assert found[0][0] != pytest.approx(recorded("flan")["losses"][0], rel=1e-3)


def test_a_few_lines_get_the_decoder_and_a_recipe_for_fine_tuning():
    t5()
    data, *_ = task()
    encoder = "x.encoder={type: t5, pretrained_model_name_or_path: base}"
    lists = ["input_features=[{name: x, type: text}]", "output_features=[{name: y, type: text}]"]
    train(data, *(word for setting in [*lists, encoder, "trainer.epochs=1"] for word in ("--set", setting)))
    config = resolved()
    assert config["output_features"][0]["decoder"]["type"] == "t5"
    assert config["input_features"][0]["encoder"]["trainable"]
    assert (config["trainer"]["learning_rate"], config["trainer"]["optimizer"]["type"]) == (3e-4, "adamw")
    first = Path("run/model/model.safetensors").read_bytes()
    train(data, "-c", shutil.copy("run/config.yaml", "again.yaml"), "-o", "again")
    assert Path("again/model/model.safetensors").read_bytes() == first


@pytest.mark.parametrize(
    ("cleans_up", "expected"), [(True, "dog, we're's'a."), (False, "dog , we 're 's ' a .")]
)
def test_spaces_are_cleaned_up_as_the_checkpoint_says(cleans_up, expected):
    t5(flan=True)
    Path("base/tokenizer_config.json").write_text(json.dumps({"clean_up_tokenization_spaces": cleans_up}))
    adam = {"learning_rate": 0.02, "optimizer": {"type": "adam"}}
    arguments = task(output="text", steps=100, trainer=adam)
    write_table("data.csv", {"x": ["dog", "fox"], "y": ["dog , we 're 's ' a .", "fox"]})
    train(*arguments)
    assert predict("run", "data.csv")["y_predictions"] == [expected, "fox"]
    etude("export", "run", "-o", "out")
    assert (
        json.loads(Path("out/tokenizer_config.json").read_text())["clean_up_tokenization_spaces"] == cleans_up
    )


def test_a_checkpoint_saved_by_transformers_5_keeps_its_own_head():
    t5(flan=True, tie_word_embeddings=True, scale_decoder_outputs=False)
    train(*task(steps=1))
    assert losses() == pytest.approx(recorded("flan")["losses"][:1], rel=1e-4)


@pytest.mark.parametrize("decoder", ["generator", "transformer_generator"])
def test_a_decoder_from_scratch_starts_and_ends_with_the_tokenizers_ids(decoder):
    t5()
    words = ["good", "bad", "lazy dog", "quick fox"] * 2
    pieces = {"tokenizer": "hf_tokenizer", "pretrained_model_name_or_path": "base"}
    sizes = {"state_size": 32} if decoder == "generator" else {"d_model": 32, "ffn_size": 32, "dropout": 0}
    output = {"type": "text", "preprocessing": pieces, "decoder": {"type": decoder} | sizes}
    arguments = task(
        {"trainable": True}, output, steps=100, trainer={"learning_rate": 0.01, "optimizer": {"type": "adam"}}
    )
    write_table("data.csv", {"x": words, "y": words})
    train(*arguments)
    assert predict("run", "data.csv")["y_predictions"] == words


@pytest.mark.parametrize(
    ("encoder", "output", "message"),
    [
        ({"d_model": 16}, None, "has the d_model 12"),
        ({"type": "auto_transformer", "hidden_size": 12}, None, "is a t5 model, which has no such key"),
        ({"type": "auto_transformer", "reduce_output": "cls_pooled"}, None, "T5 has no pooler"),
        ({"num_decoder_layers": 3}, None, "lack the tensor `decoder.block.2"),
        ({}, {"type": "text", "preprocessing": {"tokenizer": "space"}}, "only the tokens of its own"),
        ({}, {"type": "sequence", "decoder": {"type": "tagger"}}, "marks both the start and the end"),
    ],
)
def test_what_t5_cannot_do_is_refused(encoder, output, message):
    t5()
    assert message in refused("train", *task(encoder, output))


def test_the_decoder_needs_its_encoder():
    arguments = task(output={"type": "text", "decoder": {"type": "t5"}})
    plain = "input_features=[{name: x, type: text, encoder: {type: embed}}]"
    assert "needs a text input with the encoder t5" in refused("train", *arguments, "--set", plain)


def test_the_example_tunes_rate_decay_and_batch_for_rouge():
    t5()
    data = write_table("data.csv", {"source": SOURCES * 2, "target": TARGETS * 2})
    base = "source.encoder.pretrained_model_name_or_path=base"
    example = ["-c", ROOT / "examples/pretrained/scitldr.yaml", "--set", base]
    etude("tune", data, "--validation", data, *example, "--trials", 2, "-o", "study")
    summary = json.loads(Path("study/best/summary.json").read_text())
    assert "rougeL" in summary["metrics"]["validation"]["target"]
    trainer = yaml.safe_load(Path("study/best/config.yaml").read_text())["trainer"]
    assert (trainer["validation_metric"], trainer["optimizer"]["type"]) == ("rougeL", "adamw")
    assert trainer["learning_rate_scheduler"]["decay"] == "linear"
    assert len(predict("study/best", data)["target_predictions"]) == 16


def test_a_model_of_the_first_format_writes_as_it_did():
    """It is the run of the case `flan`."""
    task()
    written = predict(ROOT / "tests/cli/fixtures/1/t5", "data.csv")
    assert written["y_predictions"] == recorded("flan")["texts"]
    assert floats(written["y_log_probability"]) == pytest.approx(recorded("flan")["scores"], rel=1e-4)
