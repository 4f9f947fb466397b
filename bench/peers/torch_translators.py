"""The translation models in PyTorch. Only real tokens, not padding, reach the last layer."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

START, PADDING = 1, 2
WIDTH, HEADS, LAYERS, INNER = 256, 4, 2, 512


def real_steps(tokens: Tensor) -> Tensor:
    """As a mask of attention's keys."""
    return (tokens != PADDING)[:, None, None, :]


def attend(*operands: Tensor, heads: int, **options: object) -> Tensor:
    """Takes the queries, keys and values."""
    parts = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in operands)
    return functional.scaled_dot_product_attention(*parts, **options).transpose(1, 2).flatten(2)


class Recurrent(nn.Module):  # type: ignore[misc]
    """Its LSTMs run over the padding too: oneDNN's fused kernel, the fastest here, takes no packed input."""

    def __init__(self, sources: int, targets: int) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(sources, WIDTH), nn.Embedding(targets, WIDTH)
        self.encoder = nn.LSTM(WIDTH, WIDTH, LAYERS, batch_first=True)
        self.decoder = nn.LSTM(WIDTH, WIDTH, LAYERS, batch_first=True, dropout=0.2)
        self.memory, self.attention = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.scores, self.drop = nn.Linear(WIDTH, targets), nn.Dropout(0.2)

    def forward(self, source: Tensor, target: Tensor, wanted: Tensor) -> Tensor:
        states, _ = self.encoder(self.drop(self.source(source)))
        last = (
            states[torch.arange(len(source)), (source != PADDING).sum(1) - 1]
            .expand(LAYERS, -1, -1)
            .contiguous()
        )
        x, _ = self.decoder(self.drop(self.target(target)), (last, last))
        seen = attend(x, *self.memory(states).chunk(2, -1), heads=1, attn_mask=real_steps(source))
        joined = torch.cat([x, seen], -1).flatten(0, 1)[wanted]
        return self.scores(self.drop(self.attention(joined).tanh()))


class Sublayer(nn.Module):  # type: ignore[misc]
    def __init__(self, opened: int, closed: int = WIDTH) -> None:
        super().__init__()
        self.open = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, opened))
        self.close = nn.Sequential(nn.Linear(closed, WIDTH), nn.Dropout(0.1))


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, decodes: bool) -> None:
        super().__init__()
        self.own, self.feed = Sublayer(3 * WIDTH), Sublayer(INNER, INNER)
        if decodes:
            self.cross, self.memory = Sublayer(WIDTH), nn.Linear(WIDTH, 2 * WIDTH)

    def encode(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.own.close(attend(*self.own.open(x).chunk(3, -1), heads=HEADS, attn_mask=mask))
        return x + self.feed.close(self.feed.open(x).relu())

    def decode(self, x: Tensor, memory: Tensor, mask: Tensor, cache: Tensor | None = None) -> Tensor:
        """With a cache, x is one step, whose keys and values go into the cache's last place."""
        rate = 0.1 * self.training
        queries, pairs = self.own.open(x).split([WIDTH, 2 * WIDTH], -1)
        if cache is not None:
            cache[:, -1:] = pairs
        keys, values = (pairs if cache is None else cache).chunk(2, -1)
        x = x + self.own.close(
            attend(queries, keys, values, heads=HEADS, is_causal=cache is None, dropout_p=rate)
        )
        x = x + self.cross.close(
            attend(self.cross.open(x), *memory.chunk(2, -1), heads=HEADS, attn_mask=mask, dropout_p=rate)
        )
        return x + self.feed.close(functional.dropout(self.feed.open(x).relu(), rate))


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, sources: int, targets: int, longest: int) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(sources, WIDTH), nn.Embedding(targets, WIDTH)
        nn.init.normal_(self.target.weight, std=WIDTH**-0.5)
        self.positions, self.bias = (
            nn.Parameter(torch.zeros(longest, WIDTH)),
            nn.Parameter(torch.zeros(targets)),
        )
        angles = torch.arange(256)[:, None] * 1e4 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
        self.waves = torch.cat([angles.sin(), angles.cos()], 1)
        self.encoder = nn.ModuleList(Block(False) for _ in range(LAYERS))
        self.decoder = nn.ModuleList(Block(True) for _ in range(LAYERS))
        self.encoder_norm, self.decoder_norm, self.drop = (
            nn.LayerNorm(WIDTH),
            nn.LayerNorm(WIDTH),
            nn.Dropout(0.1),
        )

    def memories(self, source: Tensor) -> list[Tensor]:
        x = self.drop(self.source(source)) + self.positions[: source.shape[1]]
        for block in self.encoder:
            x = block.encode(x, real_steps(source))
        x = self.encoder_norm(x)
        return [block.memory(x) for block in self.decoder]

    def scores(self, x: Tensor) -> Tensor:
        return functional.linear(self.decoder_norm(x), self.target.weight, self.bias)

    def forward(self, source: Tensor, target: Tensor, wanted: Tensor) -> Tensor:
        x = self.drop(self.target(target) * math.sqrt(WIDTH) + self.waves[: target.shape[1]])
        for block, memory in zip(self.decoder, self.memories(source), strict=True):
            x = block.decode(x, memory, real_steps(source))
        return self.scores(x.flatten(0, 1)[wanted])

    def next_tokens(
        self, tokens: Tensor, wave: Tensor, memories: list[Tensor], mask: Tensor, caches: list[Tensor]
    ) -> Tensor:
        x = self.target(tokens) * math.sqrt(WIDTH) + wave
        for block, memory, cache in zip(self.decoder, memories, caches, strict=True):
            x = block.decode(x, memory, mask, cache)
        return self.scores(x).argmax(-1)

    def generate(self, source: Tensor, steps: int) -> Tensor:
        memories, mask = self.memories(source), real_steps(source)
        caches = [torch.empty(len(source), steps, 2 * WIDTH) for _ in self.decoder]
        tokens = [torch.full((len(source), 1), START)]
        for step in range(steps):
            so_far = [cache[:, : step + 1] for cache in caches]
            tokens.append(self.next_tokens(tokens[-1], self.waves[step], memories, mask, so_far))
        return torch.cat(tokens, 1)
