"""Sequence and text outputs: generators, their search, and taggers."""

import math
from collections import Counter

import numpy as np
import pytest

import twins
from support import (
    RAW,
    each_step,
    etude,
    evaluate,
    floats,
    outcome,
    predict,
    refused,
    train,
    write_config,
    write_table,
)

END, START, PADDING, UNKNOWN, FIRST = range(5)
SOURCES = ["a b c", "b", "a a d b a", "c a", "a b b a", "d c a"]
TARGETS = ["x y", "z x x w", "y", "x y z x y", "x z", "y x"]
TAGS = ["x y y", "z", "x x y x z", "y x", "x x z x", "w y x"]
NUMBERS = [0.5, -1.0, 0.25, 1.5, -0.75, 0.0]
LABELS = list("ppqpqp")
MOST_TOKENS = 6


def vocabulary(texts):
    """Ids follow falling frequency, and these texts have no ties."""
    return {token: FIRST + i for i, (token, _) in enumerate(Counter(" ".join(texts).split()).most_common())}


def embedded(reduce):
    return {"type": "sequence", "encoder": {"type": "embed", "embedding_size": 6, "reduce_output": reduce}}


def task(inputs, decoder, targets=TARGETS, smoothing=0, trainer=None, **more_outputs):
    columns = {"source": SOURCES, "n": NUMBERS, "y": targets, "label": LABELS}
    output = {"type": "sequence", "decoder": decoder, "loss": {"label_smoothing": smoothing}}
    config = write_config(inputs, {"y": output} | more_outputs, layers=(), trainer=trainer)
    return [write_table("data.csv", columns), "-c", config]


TRANSFORMER = {"type": "transformer_generator", "d_model": 8, "num_heads": 2, "ffn_size": 12, "dropout": 0}
LSTM = {"type": "generator", "cell_type": "lstm", "num_layers": 2, "state_size": 7, "attention": "luong"}
PRE_NORM = {"norm_first": True, "tie_embeddings": False, "beam_width": 4, "beam_length_penalty": 2}
TAGGER = {"type": "tagger", "use_attention": True, "attention_embedding_size": 4, "attention_num_heads": 2}
TASKS = {
    "gru": lambda: task({"source": embedded("sum")}, {"type": "generator"}),
    "lstm": lambda: task({"source": embedded("mean")}, LSTM | {"embedding_size": 5, "beam_width": 3}),
    "transformer": lambda: task({"source": embedded(None)}, TRANSFORMER | {"beam_width": 2}, smoothing=0.1),
    "pre_norm": lambda: task({"source": embedded(None), "n": RAW}, TRANSFORMER | PRE_NORM),
    "tagger": lambda: task(
        {"source": embedded(None)}, TAGGER, TAGS, label={"type": "category", "reduce_input": "max"}
    ),
}


def generated(targets):
    """[rows, values]: each row's log-probability and its ids, padded with zeros."""

    def read(data):
        table, ids = predict("before", data), vocabulary(targets)
        rows = [[ids[token] for token in text.split()] for text in table["y_predictions"]]
        padded = [row + [0] * (MOST_TOKENS - len(row)) for row in rows]
        return np.column_stack([floats(table["y_log_probability"]), padded])

    return read


@pytest.mark.parametrize("name", TASKS)
def test_gradients_and_search_match_pytorch(name):
    twins.check("generation", name, TASKS[name], generated(TAGS if name == "tagger" else TARGETS))


def reversals(rows, seed):
    random = np.random.default_rng(seed)
    sources = [random.choice(list("abcde"), random.integers(1, 5)) for _ in range(rows)]
    return {"source": [" ".join(s) for s in sources], "y": [" ".join(s[::-1]) for s in sources]}


def reversing(decoder, rows=48, **trainer):
    encoder = {"type": "rnn", "cell_type": "gru", "embedding_size": 8, "state_size": 16}
    inputs = {"source": {"type": "sequence", "encoder": encoder}}
    config = write_config(inputs, {"y": {"type": "sequence", "decoder": decoder}}, (), trainer)
    return [write_table("data.csv", reversals(rows, 0)), "-c", config]


@pytest.mark.parametrize(
    "decoder",
    [LSTM, TRANSFORMER | {"beam_width": 3, "norm_first": True, "tie_embeddings": False}],
    ids=["greedy_lstm", "transformer_beam"],
)
def test_a_generated_row_has_the_probability_that_scoring_gives_it_whatever_its_neighbours(decoder):
    train(
        *reversing(decoder, rows=120, epochs=4, batch_size=8, learning_rate=0.02, eval_batch_size=200),
        "-o",
        "run",
    )
    sources = reversals(160, 1)["source"]  # more rows than are searched at once
    table = predict("run", write_table("new.csv", {"source": sources}))
    texts, logs = table["y_predictions"], floats(table["y_log_probability"])
    assert len({len(text) for text in texts}) > 1
    assert set(" ".join(texts).split()) <= set("abcde")

    few = predict("run", write_table("few.csv", {"source": sources[:-8:-1]}))
    assert few["y_predictions"] == texts[:-8:-1]
    np.testing.assert_allclose(floats(few["y_log_probability"]), logs[:-8:-1], rtol=1e-5)

    ended = [i for i, text in enumerate(texts) if 0 < len(text.split()) <= 4]
    own = {"source": [sources[i] for i in ended], "y": [texts[i] for i in ended]}
    metrics = evaluate("run", write_table("own.csv", own))["y"]
    tokens = sum(len(text.split()) + 1 for text in own["y"])
    assert metrics["loss"] == pytest.approx(-logs[ended].sum() / tokens, rel=1e-4)
    if "beam_width" not in decoder:
        assert metrics["token_accuracy"] == metrics["sequence_accuracy"] == 1


@pytest.mark.parametrize("decoder", [LSTM, TRANSFORMER], ids=["lstm", "transformer"])
def test_a_resumed_generator_ends_the_same(decoder):
    arguments = reversing(decoder | {"dropout": 0.2}, batch_size=16, shards=2, epochs=2)
    arguments += ["--set", "trainer.learning_rate_scheduler={decay: null}"]
    train(*arguments, "-o", "whole")
    train(*arguments, "-o", "run", "--set", "trainer.epochs=1")
    etude("train", *arguments, "-o", "run", "--resume")
    assert outcome("run")[::3] == outcome("whole")[::3]


def test_a_generator_starts_from_the_sum_of_steps_that_nothing_reduces():
    arguments = task({"source": embedded(None)}, LSTM)
    train(*arguments, "-o", "sum")
    train(*arguments, "--set", "y.reduce_input=null", "-o", "null")
    assert predict("null", "data.csv") == predict("sum", "data.csv")


def test_a_trained_generator_takes_another_beam():
    train(*reversing(LSTM, epochs=2))
    still = ["--set", "trainer={epochs: 1, learning_rate: 0}"]
    beam = ["--set", "y.decoder.beam_width=8", "--set", "y.decoder.beam_length_penalty=10"]
    train("data.csv", "--from", "run", *still, *beam, "-o", "wide")
    greedy, wide = (" ".join(predict(run, "data.csv")["y_predictions"]).split() for run in ("run", "wide"))
    assert len(wide) > len(greedy)


def test_generation_stops_at_the_bound():
    train(
        *task(
            {"n": RAW}, TRANSFORMER | {"max_sequence_length": 2}, ["x y z w v"] * 6, trainer={"epochs": 30}
        ),
        "-o",
        "run",
    )
    assert set(predict("run", "data.csv")["y_predictions"]) == {"x y"}


def test_two_generators_learn_from_rows_that_lack_one_target():
    columns = {"n": [-1, 1] * 4, "p": ["a b", "c"] * 3 + ["", ""], "q": ["", ""] + ["d", "e f e"] * 3}
    outputs = {
        "p": {"type": "text", "decoder": {"state_size": 8}},
        "q": {"type": "text", "decoder": TRANSFORMER | {"norm_first": True}, "dependencies": ["p"]},
    }
    trainer = {"epochs": 40, "learning_rate": 0.03, "eval_batch_size": 3}
    config = write_config(
        {"n": RAW}, outputs, (), trainer, preprocessing={"split": {"probabilities": [1, 0, 0]}}
    )
    train(write_table("data.csv", columns), "-c", config, "-o", "run")
    table = predict("run", "data.csv")
    assert table["p_predictions"] == ["a b", "c"] * 4
    assert table["q_predictions"] == ["d", "e f e"] * 4


def test_predicting_with_another_beam_equals_a_model_that_was_given_it():
    arguments = reversing(LSTM, epochs=10, learning_rate=0.05)
    search = ["--set", "y.decoder.beam_width=3", "--set", "y.decoder.max_sequence_length=2"]
    train(*arguments, "-o", "greedy")
    train(*arguments, *search, "-o", "beam")
    assert (
        predict("greedy", "data.csv", *search) == predict("beam", "data.csv") != predict("greedy", "data.csv")
    )
    penalty = ["data.csv", "--set", "y.decoder.beam_length_penalty=2"]
    assert "no effect while `beam_width` is 1" in etude("predict", "greedy", *penalty).stderr
    assert "no effect" not in etude("predict", "beam", *penalty).stderr


def test_a_taggers_accuracies_are_those_of_its_predicted_tags():
    twins.descend(TASKS["tagger"](), 1, "run")
    found = [text.split() for text in predict("run", "data.csv")["y_predictions"]]
    right = [np.array(tags) == text.split() for tags, text in zip(found, TAGS, strict=True)]
    metrics = evaluate("run", "data.csv")["y"]
    assert 0 < metrics["token_accuracy"] == pytest.approx(np.concatenate(right).mean())
    assert metrics["sequence_accuracy"] == pytest.approx(np.mean([row.all() for row in right]))


def test_a_tagger_labels_each_step_of_a_series():
    random = np.random.default_rng(0)
    series = [random.choice([-1, 1], random.integers(1, 7)) for _ in range(40)]
    tags = [" ".join("up" if value > 0 else "down" for value in row) for row in series]
    data = write_table("data.csv", {"s": [" ".join(map(str, row)) for row in series], "y": tags})
    encoder = {"type": "rnn", "state_size": 4, "reduce_output": None}
    outputs = {"y": {"type": "sequence", "decoder": {"type": "tagger"}}}
    trainer = {"epochs": 10, "batch_size": 8, "learning_rate": 0.1}
    config = write_config({"s": {"type": "timeseries", "encoder": encoder}}, outputs, (), trainer)
    train(data, "-c", config, "-o", "run")
    assert predict("run", data)["y_predictions"] == tags
    assert evaluate("run", data)["y"]["loss"] < math.log(2)

    twins.descend([data, "-c", config], 0, "still")
    loss = evaluate("still", data)["y"]["loss"]
    assert each_step("combined/step_loss", "still") == pytest.approx([loss], rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "cell"), [("sequence", "a b c"), ("timeseries", "1 2 3")], ids=["tokens", "series"]
)
def test_tags_that_do_not_fit_are_refused_with_their_line_unless_the_row_was_cut(kind, cell):
    encoder = {"type": "rnn", "state_size": 4, "reduce_output": None}
    outputs = {"y": {"type": "sequence", "decoder": {"type": "tagger"}}}
    config = write_config({"s": {"type": kind, "encoder": encoder}}, outputs, (), {"epochs": 1})
    good = write_table("good.csv", {"s": [cell] * 10, "y": ["p q p"] * 10})
    bad = write_table("bad.csv", {"s": [cell] * 10, "y": ["p q p"] * 9 + ["p q p q"]})
    message = refused("train", bad, "-c", config, "-o", "run")
    assert "bad.csv" in message
    assert "4 tags for 3 steps of 's'" in message
    assert "11" in message

    train(good, "-c", config, "-o", "model")
    longer = write_table("longer.csv", {"s": [f"{cell} {cell}"], "y": ["p q p p q p"]})
    assert evaluate("model", longer)["y"]["rows"] == 1
    assert "2 tags for 3" in refused("evaluate", "model", write_table("few.csv", {"s": [cell], "y": ["p q"]}))


def test_a_sequence_encoder_feeds_a_series_output():
    wave = np.sin(np.arange(200) / 3).round(3)
    encoder = {"type": "rnn", "cell_type": "gru", "state_size": 8}
    past = {"type": "timeseries", "column": "v", "preprocessing": {"window_size": 6}, "encoder": encoder}
    future = {"type": "timeseries", "column": "v", "preprocessing": {"horizon": 2}}
    config = write_config(
        {"past": past}, {"future": future}, (), {"epochs": 8, "learning_rate": 0.03, "batch_size": 16}
    )
    summary = train(write_table("data.csv", {"v": wave}), "-c", config, "-o", "run")
    assert summary["metrics"]["test"]["future"]["mean_squared_error"] < 0.05


POOLED = {"type": "sequence", "encoder": {"type": "stacked_cnn", "num_filters": 4, "embedding_size": 4}}


@pytest.mark.parametrize(
    ("inputs", "decoder", "setting", "message"),
    [
        (
            {"n": RAW},
            TRANSFORMER | {"num_heads": 3},
            None,
            "num_heads is 3, which does not divide the d_model",
        ),
        ({"n": RAW}, LSTM, None, "decoders.y: attention needs an input with steps"),
        ({"n": RAW}, TAGGER, None, "decoders.y: a tagger needs an input with steps"),
        ({"source": POOLED}, TAGGER, None, "the encoder changes their number"),
        ({"source": embedded(None)}, TAGGER, None, "steps of 'source'; a tagger needs one for each"),
        ({"n": RAW}, TRANSFORMER, "combiner={type: tabm}", "set combiner.type to concat"),
        ({"source": embedded(None)}, TRANSFORMER, "combiner.fc_layers=[{}]", "leaves nothing to combine"),
        (
            {"n": RAW},
            TRANSFORMER,
            "y.loss.type=sampled_softmax_cross_entropy",
            "sampled_softmax_cross_entropy",
        ),
    ],
)
def test_a_decoder_that_cannot_work_is_refused(inputs, decoder, setting, message):
    settings = ["--set", setting] if setting else []
    assert message in refused("train", *task(inputs, decoder), *settings, "-o", "run")
