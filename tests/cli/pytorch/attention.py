"""Writes attention.json."""

import torch
from layers import classify, layer_norm, linear
from torch import nn
from torch.func import functional_call
from torch.nn import functional
from torch.nn.utils import rnn

import twins
from test_attention_models import CLASS, COLOUR, NUMBERS, SERIES, TASKS, WORDS

END, START, FIRST_WORD = 0, 1, 4


def embedded(weights):
    table = weights["encoders.words.embedding.table"]
    return [table[[START, *(row + FIRST_WORD).tolist(), END]] for row in WORDS]


def steps():
    return [torch.tensor(row)[:, None] for row in SERIES]


def recurrent(weights, owner, rows, module):
    """Each row's states."""
    parameters = {}
    for name, parameter in module.named_parameters():
        kind, source, layer, *reverse = name.split("_")
        key = ".".join([owner, "rnn", layer[1:], *reverse, f"recurrent_{kind}" if source == "hh" else kind])
        parameters[name] = weights.get(key, torch.zeros_like(parameter)).t()
    states, _ = functional_call(module, parameters, (rnn.pack_sequence(rows, enforce_sorted=False),))
    return rnn.unpack_sequence(states)


def block(weights, layer, x, padding=None, **settings):
    module = nn.TransformerEncoderLayer(6, 2, 7, dropout=0, batch_first=True, **settings)
    parameters = {}
    for kind in ("weight", "bias"):
        names = {
            "self_attn.out_proj.": "attention.out",
            "norm1.": "attention.norm",
            "linear1.": "feed_forward.in",
            "linear2.": "feed_forward.out",
            "norm2.": "feed_forward.norm",
        }
        parameters |= {theirs + kind: weights[f"{layer}.{ours}.{kind}"].t() for theirs, ours in names.items()}
        parts = (f"{layer}.attention.{part}.{kind}" for part in ("in", "memory"))
        parameters[f"self_attn.in_proj_{kind}"] = torch.cat([weights[p].t() for p in parts if p in weights])
    return functional_call(module, parameters, x, {"src_key_padding_mask": padding})


def transformed(weights, owner, rows, count=2, **settings):
    x = rnn.pad_sequence(rows, batch_first=True)
    padding = torch.arange(x.shape[1]) >= torch.tensor([len(row) for row in rows])[:, None]
    for index in range(count):
        x = block(weights, f"{owner}.blocks.{index}", x, padding, **settings)
    if settings.get("norm_first"):
        x = layer_norm(weights, owner, x)
    return [states[: len(row)] for states, row in zip(x, rows, strict=True)]


def last(rows):
    return torch.stack([row[-1] for row in rows])


def mean(rows):
    return torch.stack([row.mean(0) for row in rows])


def lstm(weights):
    return last(recurrent(weights, "encoders.words", embedded(weights), nn.LSTM(6, 5, 2, bidirectional=True)))


def gru(weights):
    return mean(recurrent(weights, "encoders.words", embedded(weights), nn.GRU(6, 5, 2, bidirectional=True)))


def plain_rnn(weights):
    return last(recurrent(weights, "encoders.series", steps(), nn.RNN(1, 5, bias=False)))


def cnnrnn(weights):
    def convolve(x, layer):
        filters, bias = (weights[f"encoders.words.conv.{layer}.{kind}"] for kind in ("weight", "bias"))
        return functional.conv1d(x, filters.permute(2, 1, 0), bias, padding="same").relu()

    rows = [convolve(functional.max_pool1d(convolve(x.T, 0), 3, padding=1), 1).T for x in embedded(weights)]
    return last(recurrent(weights, "encoders.words", rows, nn.GRU(4, 5)))


def transformer(weights):
    rows = [x + weights["encoders.words.positions"][: len(x)] for x in embedded(weights)]
    return last(transformed(weights, "encoders.words", rows))


def series_transformer(weights):
    angles = torch.arange(100)[:, None] / 10000 ** (torch.arange(0, 6, 2) / 6)
    waves = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
    rows = [linear(weights, "encoders.series.projection", x) + waves[: len(x)] for x in steps()]
    return last(transformed(weights, "encoders.series", rows, norm_first=True, activation="gelu"))


def feature_tokens(weights):
    """Each row's tokens: p, q, pair and colour."""
    groups = {
        "p": torch.tensor(NUMBERS).split([1, 1, 2], 1),
        "colour": [weights["encoders.colour.table"].view(-1, 2)[1 + COLOUR]],  # after the unknown id
    }
    tokens = []
    for name, features in groups.items():
        matrices = weights[f"combiner.tokens.{name}.weight"].split([x.shape[1] for x in features])
        biases = weights[f"combiner.tokens.{name}.bias"][: len(features)]
        tokens += [x @ w + bias for x, w, bias in zip(features, matrices, biases, strict=True)]
    return list(torch.stack(tokens, 1))


def combiner(weights):
    x = mean(transformed(weights, "combiner", feature_tokens(weights)))
    return x + linear(weights, "combiner.fc.0", x).relu()


def summarised(weights, **settings):
    """With the summary's token first, as in the paper."""
    rows = [torch.cat([weights["combiner.tokens.colour.bias"][-1:], row]) for row in feature_tokens(weights)]
    return torch.stack([row[0] for row in transformed(weights, "combiner", rows, **settings)])


BODIES = {
    "lstm": lstm,
    "gru": gru,
    "rnn": plain_rnn,
    "cnnrnn": cnnrnn,
    "transformer": transformer,
    "series_transformer": series_transformer,
    "combiner": combiner,
    "ft_transformer": summarised,
    "ft_norm_first": lambda weights: summarised(weights, count=1, norm_first=True),
}

if __name__ == "__main__":
    twins.record(
        "attention",
        TASKS,
        {name: lambda w, _, body=body: classify(w, "label", body(w), CLASS) for name, body in BODIES.items()},
    )
