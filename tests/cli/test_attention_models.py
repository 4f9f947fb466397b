"""Recurrent and transformer encoders, and the transformer combiners."""

import numpy as np
import pytest

import twins
from support import RAW, etude, floats, outcome, predict, refused, train, write_config, write_table

CLASS = np.array([0, 1, 0, 2, 0, 1, 0, 0])  # by falling frequency, as the classes are
LENGTHS = [3, 1, 18, 5, 2, 9, 5, 7]
RANDOM = np.random.default_rng(0)
WORDS = np.split(RANDOM.permutation(np.repeat(range(5), [16, 13, 10, 7, 4])), np.cumsum(LENGTHS)[:-1])
SERIES = [RANDOM.normal(size=length).round(2) for length in LENGTHS]
NUMBERS = RANDOM.normal(size=(len(CLASS), 4)).round(2)
COLOUR = np.array([0, 0, 1, 0, 2, 1, 0, 1])
COLUMNS = {
    "words": [" ".join(f"w{word}" for word in row) for row in WORDS],
    "series": [" ".join(map(str, row)) for row in SERIES],
    "p": NUMBERS[:, 0],
    "q": NUMBERS[:, 1],
    "pair": [f"{a} {b}" for a, b in NUMBERS[:, 2:]],
    "colour": np.array(["red", "green", "blue"])[COLOUR],
    "label": np.array(list("abc"))[CLASS],
}
BLOCKS = {"hidden_size": 6, "num_heads": 2, "transformer_output_size": 7, "num_layers": 2}
TABLE = {
    "p": RAW,
    "colour": {"type": "category", "encoder": {"type": "dense", "embedding_size": 2}},
    "q": RAW,
    "pair": {"type": "vector", "preprocessing": {"normalization": None}, "encoder": {"type": "passthrough"}},
}


def words(**encoder):
    return {"words": {"type": "sequence", "encoder": {"embedding_size": 6} | encoder}}


def series(**encoder):
    return {"series": {"type": "timeseries", "preprocessing": {"normalization": None}, "encoder": encoder}}


def models(dropout=0):
    """{name: (inputs, combiner)}"""
    cells = {"type": "rnn", "state_size": 5, "dropout": dropout}
    deep = {"num_layers": 2, "bidirectional": True, "recurrent_dropout": dropout}
    blocks = BLOCKS | {"type": "transformer", "dropout": dropout}
    summary = blocks | {"type": "ft_transformer"}
    concat = {"type": "concat"}
    return {
        "lstm": (words(**cells, **deep, cell_type="lstm"), concat),
        "gru": (words(**cells, **deep, cell_type="gru", reduce_output="mean"), concat),
        "rnn": (series(type="rnn", state_size=5, use_bias=False), concat),
        "cnnrnn": (words(**cells | {"type": "cnnrnn"}, cell_type="gru", num_filters=4), concat),
        "transformer": (words(**blocks), concat),
        "series_transformer": (series(**blocks, norm_first=True, activation="gelu"), concat),
        "combiner": (TABLE, blocks | {"num_fc_layers": 1, "output_size": 6, "fc_residual": True}),
        "ft_transformer": (TABLE, summary),
        "ft_norm_first": (TABLE, summary | {"norm_first": True, "num_layers": 1}),
    }


def task(inputs, combiner, **trainer):
    config = write_config(inputs, {"label": "category"}, trainer=trainer, combiner=combiner)
    return [write_table("data.csv", COLUMNS), "-c", config]


TASKS = {name: lambda model=model: task(*model) for name, model in models().items()}


@pytest.mark.parametrize("name", TASKS)
def test_outputs_and_gradients_match_pytorch(name):
    twins.check("attention", name, TASKS[name])


def test_resume_is_exact_and_rows_do_not_mix():
    chosen = models(dropout=0.2)
    inputs = TABLE | chosen["lstm"][0] | chosen["series_transformer"][0]
    arguments = task(inputs, chosen["ft_transformer"][1], batch_size=3, shards=2)
    train(*arguments, "-o", "unbroken")
    train(*arguments, "--set", "trainer.epochs=1")
    etude("train", *arguments, "--resume")
    assert outcome() == outcome("unbroken")

    some = [6, 1, 4]
    write_table("some.csv", {name: np.array(column)[some] for name, column in COLUMNS.items()})
    together, apart = (floats(predict("run", file)["label_probability"]) for file in ("data.csv", "some.csv"))
    assert list(together[some]) == list(apart)


def test_heads_must_divide_the_width():
    message = refused("train", *task(TABLE, {"type": "ft_transformer", "hidden_size": 10, "num_heads": 4}))
    assert "combiner" in message
    assert "num_heads is 4, which does not divide the width of 10" in message
