"""Writes generation.json. Each twin takes one row at a time, and its search keeps no cache."""

import math

import torch
from layers import layer_norm, linear
from torch import nn
from torch.func import functional_call
from torch.nn import functional

import twins
from test_generation import (
    END,
    FIRST,
    LABELS,
    MOST_TOKENS,
    NUMBERS,
    SOURCES,
    START,
    TAGS,
    TARGETS,
    TASKS,
    vocabulary,
)

Y = "decoders.y"


def tokenized(texts):
    ids = vocabulary(texts)
    return [torch.tensor([START, *map(ids.get, text.split()), END]) for text in texts]


def sources(weights):
    return [weights["encoders.source.embedding.table"][ids] for ids in tokenized(SOURCES)]


def result_row(log_probability, ids):
    return [log_probability, *ids, *[0] * (MOST_TOKENS - len(ids))]


def search(scores_of, width, penalty):
    live, ended = [(0.0, [START])], []
    while live:
        candidates = []
        for total, ids in live:
            following = scores_of(torch.tensor(ids))[-1].log_softmax(-1).tolist()
            candidates += [(total + following[t], [*ids, t]) for t in (END, *range(FIRST, len(following)))]
        kept = sorted(candidates, key=lambda each: -each[0])[: width - len(ended)]
        live = [(total, ids) for total, ids in kept if ids[-1] != END and len(ids) <= MOST_TOKENS]
        ended += [each for each in kept if each not in live]
    total, ids = max(ended, key=lambda each: each[0] / (len(each[1]) - 1) ** penalty)
    return result_row(total, [t for t in ids if t >= FIRST])


def generate(decoders, width=1, penalty=1, smoothing=0):
    """`decoders` has a function from ids to scores for each row."""
    targets = tokenized(TARGETS)
    scores = torch.cat([decoder(ids[:-1]) for decoder, ids in zip(decoders, targets, strict=True)])
    loss = functional.cross_entropy(
        scores, torch.cat([ids[1:] for ids in targets]), label_smoothing=smoothing
    )
    return loss, torch.tensor([search(decoder, width, penalty) for decoder in decoders])


def recur(weights, layer, kind, x, first):
    bias = weights[f"{layer}.bias"]
    parameters = {
        "weight_ih_l0": weights[f"{layer}.weight"].T,
        "weight_hh_l0": weights[f"{layer}.recurrent_weight"].T,
        "bias_ih_l0": bias,
        "bias_hh_l0": weights.get(f"{layer}.recurrent_bias", torch.zeros_like(bias)),
    }
    state = (first[None], first[None]) if kind is nn.LSTM else first[None]
    return functional_call(kind(x.shape[1], len(first)), parameters, (x, state))[0]


def gru(weights, _):
    def decoder(states):
        return lambda ids: linear(
            weights, Y, recur(weights, f"{Y}.recurrent.0", nn.GRU, weights[f"{Y}.table"][ids], states.sum(0))
        )

    return generate([decoder(states) for states in sources(weights)])


def lstm(weights, _):
    def decoder(states):
        first = linear(weights, f"{Y}.first_state", states.mean(0)).tanh()
        keys, values = linear(weights, f"{Y}.memory", states).chunk(2, -1)

        def scores(ids):
            x = weights[f"{Y}.table"][ids]
            for i in range(2):
                x = recur(weights, f"{Y}.recurrent.{i}", nn.LSTM, x, first)
            seen = functional.scaled_dot_product_attention(x, keys, values)
            return linear(weights, Y, linear(weights, f"{Y}.attention", torch.cat([x, seen], -1)).tanh())

        return scores

    return generate([decoder(states) for states in sources(weights)], width=3)


def block_parameters(weights, block):
    """By the names of a TransformerDecoderLayer."""
    sources_of = {
        "self_attn.in_proj_": ["attention.in"],
        "self_attn.out_proj.": ["attention.out"],
        "multihead_attn.in_proj_": ["cross_attention.in", "cross_attention.memory"],
        "multihead_attn.out_proj.": ["cross_attention.out"],
        "linear1.": ["feed_forward.in"],
        "linear2.": ["feed_forward.out"],
        "norm1.": ["attention.norm"],
        "norm2.": ["cross_attention.norm"],
        "norm3.": ["feed_forward.norm"],
    }
    return {
        name + part: torch.cat([weights[f"{block}.{layer}.{part}"].t() for layer in layers])
        for name, layers in sources_of.items()
        for part in ("weight", "bias")
    }


def blocks(weights, ids, states, norm_first):
    angles = torch.arange(len(ids))[:, None] / 10000 ** (torch.arange(0, 8, 2) / 8)
    x = weights[f"{Y}.table"][ids] * math.sqrt(8) + torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
    layer = nn.TransformerDecoderLayer(8, 2, 12, dropout=0, norm_first=norm_first)
    memory, mask = (
        linear(weights, f"{Y}.states", states),
        nn.Transformer.generate_square_subsequent_mask(len(ids)),
    )
    for i in range(2):
        x = functional_call(layer, block_parameters(weights, f"{Y}.blocks.{i}"), (x, memory, mask))
    return x


def transformer(weights, _):
    def decoder(states):
        return lambda ids: functional.linear(
            blocks(weights, ids, states, False), weights[f"{Y}.table"], weights[f"{Y}.bias"]
        )

    return generate([decoder(states) for states in sources(weights)], width=2, smoothing=0.1)


def pre_norm(weights, _):
    def decoder(states, number):
        states = states + linear(weights, f"{Y}.vector", torch.tensor([number]))
        return lambda ids: linear(weights, Y, layer_norm(weights, Y, blocks(weights, ids, states, True)))

    return generate(list(map(decoder, sources(weights), NUMBERS)), width=4, penalty=2)


def tagger(weights, _):
    scores, rows = [], []
    for states in sources(weights):
        heads = linear(weights, f"{Y}.attention.in", states).unflatten(1, (3, 2, 2)).permute(1, 2, 0, 3)
        x = functional.scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1)
        scores.append(linear(weights, Y, linear(weights, f"{Y}.attention.out", x))[1:])
        best = scores[-1][:-1].log_softmax(-1)[:, FIRST:].max(-1)
        rows.append(result_row(best.values.sum().item(), (best.indices + FIRST).tolist()))
    loss = functional.cross_entropy(torch.cat(scores), torch.cat([ids[1:] for ids in tokenized(TAGS)]))
    labels = linear(weights, "decoders.label", torch.stack([states.amax(0) for states in sources(weights)]))
    loss = loss + functional.cross_entropy(labels, torch.tensor(["pq".index(label) for label in LABELS]))
    return loss, torch.tensor(rows)


if __name__ == "__main__":
    twins.record(
        "generation", TASKS, {twin.__name__: twin for twin in (gru, lstm, transformer, pre_norm, tagger)}
    )
