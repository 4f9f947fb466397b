"""Writes sequences.json. A batch is a list of [steps, channels] tensors, each convolved on its own."""

import torch
from layers import batch_norm, classify, layer_norm, linear
from torch.nn import functional

import twins
from test_sequence_models import CLASS, RAGGED, SENTENCES, SIGNALS, TASKS

START, END, FIRST_WORD = 1, 0, 4


def embed(weights, encoder, sentences):
    rows = (torch.tensor([START, *(sentence + FIRST_WORD), END]) for sentence in sentences)
    return [functional.embedding(row, weights[f"{encoder}.embedding.table"]) for row in rows]


def convolve(weights, layer, rows, padding="same", stride=1, dilation=1):
    filters = weights[f"{layer}.weight"].permute(2, 1, 0)
    reach = (filters.shape[2] - 1) * dilation

    def padded(row):
        ends = {
            "same": (reach // 2, reach - reach // 2),
            "causal": (reach, 0),
            "valid": (0, max(reach + 1 - len(row), 0)),
        }
        return functional.pad(row.T, ends[padding])

    bias = weights.get(f"{layer}.bias")
    return [functional.conv1d(padded(row), filters, bias, stride, dilation=dilation).T for row in rows]


def parallel(weights, block, rows):
    parts = [convolve(weights, f"{block}.conv.{number}", rows) for number in range(4)]
    return [torch.cat(row, 1).relu() for row in zip(*parts, strict=True)]


def reduce(rows, function):
    return torch.stack([function(row) for row in rows])


def reducers(weights, training):
    def attend(row):
        hidden = linear(weights, "encoders.words.reduce.0", row).tanh()
        return (linear(weights, "encoders.words.reduce.1", hidden).softmax(0) * row).sum(0)

    steps = convolve(weights, "encoders.ragged.conv.0", map(torch.tensor, RAGGED))
    vectors = [
        reduce(embed(weights, "encoders.words", SENTENCES), attend),
        reduce(embed(weights, "encoders.others", SENTENCES[::-1]), lambda row: row[-1]),
        torch.nn.utils.rnn.pad_sequence(steps, batch_first=True, padding_side="left").relu().flatten(1),
    ]
    return classify(weights, "label", torch.cat(vectors, 1), CLASS)


def tied_parallel_cnn(weights, training):
    def encode(sentences):
        rows = parallel(weights, "encoders.words", embed(weights, "encoders.words", sentences))
        return linear(weights, "encoders.words.fc.0", reduce(rows, lambda row: row.max(0).values)).relu()

    return classify(weights, "label", torch.cat([encode(SENTENCES[::-1]), encode(SENTENCES)], 1), CLASS)


def stacked_cnn(weights, training):
    rows = [torch.tensor(row) for row in RAGGED]
    for number in range(6):
        rows = [row.tanh() for row in convolve(weights, f"encoders.ragged.conv.{number}", rows)]
        if number in (0, 1, 5):
            rows = [functional.max_pool1d(row.T, 3, padding=1).T for row in rows]
    x = reduce(rows, lambda row: row.sum(0))
    for number in range(2):
        x = linear(weights, f"encoders.ragged.fc.{number}", x).tanh()
    return classify(weights, "label", x, CLASS)


def odd_layers(weights, training):
    first, second, third = (f"encoders.ragged.conv.{number}" for number in range(3))
    rows = convolve(weights, first, map(torch.tensor, RAGGED), "causal", dilation=2)
    rows = batch_norm(weights, first, torch.cat(rows), training).relu().split([len(row) for row in rows])
    rows = [
        functional.avg_pool1d(row.relu().T, 3, 2, 1).T for row in convolve(weights, second, rows, stride=2)
    ]
    rows = [
        functional.gelu(layer_norm(weights, third, row)) for row in convolve(weights, third, rows, "valid")
    ]
    return classify(weights, "label", reduce(rows, lambda row: row.mean(0)), CLASS)


def branches(weights, training):
    rows = torch.tensor(SIGNALS)
    for number in range(2):
        rows = torch.stack(convolve(weights, f"encoders.signal.conv.{number}", rows, "valid")).relu()
    signal = linear(weights, "encoders.signal.fc.0", functional.max_pool1d(rows.mT, 2).mT.flatten(1)).relu()
    rows = embed(weights, "encoders.words", SENTENCES)
    for number in range(2):
        rows = parallel(weights, f"encoders.words.block.{number}", rows)
    return classify(weights, "label", torch.cat([signal, reduce(rows, lambda row: row.sum(0))], 1), CLASS)


if __name__ == "__main__":
    twins.record("sequences", TASKS, {name: globals()[name] for name in TASKS})
