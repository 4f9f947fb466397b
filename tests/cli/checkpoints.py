"""Tiny pretrained models with random weights, written as the hub's folders are."""

import json
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

WORDS = "the a cat dog sat ran on in one two bird fish fly swim over under".split()  # noqa: SIM905
TOKENS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "##s", *WORDS]
WIDTH, INNER, HEADS, BLOCKS, POSITIONS = 12, 20, 3, 2, 18
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SIDE = 64


def draw(name, shape):
    values = np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape)
    if len(shape) > 1:
        return (values / np.sqrt(np.prod(shape[1:]))).astype(np.float32)
    return (0.1 * values + name.endswith(("weight", "running_var"))).astype(np.float32)


def write(folder, config, shapes, **files):
    """`files` are JSON documents by their stem."""
    Path(folder).mkdir()
    for stem, document in (files | {"config": config}).items():
        Path(folder, f"{stem}.json").write_text(json.dumps(document))
    tensors = {name: draw(name, shape) for name, shape in shapes.items()}
    save_file(tensors, f"{folder}/model.safetensors", {"format": "pt"})
    return folder


# ---- Text ----


def tokenizer():
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": id, "content": TOKENS[id]} | flags for id in range(4)],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: id for id, token in enumerate(TOKENS)},
        },
    }


def linear(name, outputs=WIDTH, inputs=WIDTH):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm(name, width=WIDTH):
    return {f"{name}.weight": (width,), f"{name}.bias": (width,)}


def text_shapes(prefix, block, projections, widen, narrow, norms):
    shapes = norm(f"{prefix}embeddings.LayerNorm")
    shapes[f"{prefix}embeddings.word_embeddings.weight"] = (len(TOKENS) + 3, WIDTH)
    shapes[f"{prefix}embeddings.position_embeddings.weight"] = (POSITIONS, WIDTH)
    for number in range(BLOCKS):
        layer = f"{prefix}{block}.layer.{number}."
        for name in projections:
            shapes |= linear(f"{layer}attention.{name}")
        shapes |= linear(layer + widen, outputs=INNER) | linear(layer + narrow, inputs=INNER)
        shapes |= norm(layer + norms[0]) | norm(layer + norms[1])
    return shapes


TEXT = {"vocab_size": len(TOKENS) + 3, "max_position_embeddings": POSITIONS, "pad_token_id": 1}


def bert(folder="base", kind="bert", prefix="bert.", pooler="bert.pooler.dense", **changes):
    config = TEXT | {
        "model_type": kind,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_attention_heads": HEADS,
        "num_hidden_layers": BLOCKS,
        "layer_norm_eps": 0.01,
    }
    projections = ["self.query", "self.key", "self.value", "output.dense"]
    norms = ["attention.output.LayerNorm", "output.LayerNorm"]
    shapes = text_shapes(prefix, "encoder", projections, "intermediate.dense", "output.dense", norms)
    shapes[f"{prefix}embeddings.token_type_embeddings.weight"] = (2, WIDTH)
    return write(folder, config | changes, shapes | linear(pooler), tokenizer=tokenizer())


def roberta():
    return bert(kind="roberta", prefix="roberta.", pooler="classifier.dense")


def headless_bert():
    return bert(prefix="", pooler="pooler.dense")


def distilbert():
    config = TEXT | {
        "model_type": "distilbert",
        "dim": WIDTH,
        "hidden_dim": INNER,
        "n_heads": HEADS,
        "n_layers": BLOCKS,
    }
    projections, norms = ["q_lin", "k_lin", "v_lin", "out_lin"], ["sa_layer_norm", "output_layer_norm"]
    shapes = text_shapes("distilbert.", "transformer", projections, "ffn.lin1", "ffn.lin2", norms)
    return write("base", config, shapes | linear("pre_classifier"), tokenizer=tokenizer())


# ---- Images ----


def resnet_convolutions(channels, depths, sizes):
    """(stage, block, index, shape) of each convolution after the first. A shortcut's index is None."""
    inputs = channels
    for stage, depth in enumerate(depths):
        inner = channels << stage
        widths = [inner, inner, 4 * inner] if len(sizes) == 3 else [inner, inner]
        for block in range(depth):
            if inputs != widths[-1]:
                yield stage, block, None, (widths[-1], inputs, 1, 1)
            for index, size in enumerate(sizes):
                yield stage, block, index, (widths[index], inputs, size, size)
                inputs = widths[index]


def normed(filters, batch_norm, shape):
    statistics = {f"{batch_norm}.running_{name}": shape[:1] for name in ("mean", "var")}
    return {f"{filters}.weight": shape} | norm(batch_norm, shape[0]) | statistics


def timm_resnet18():
    shapes = normed("conv1", "bn1", (4, 3, 7, 7))
    for stage, block, index, shape in resnet_convolutions(4, [2, 2, 2, 2], [3, 3]):
        names = ("downsample.0", "downsample.1") if index is None else (f"conv{index + 1}", f"bn{index + 1}")
        shapes |= normed(*(f"layer{stage + 1}.{block}.{name}" for name in names), shape)
    rules = {"input_size": [3, SIDE, SIDE], "crop_pct": 0.95, "mean": IMAGENET[0], "std": IMAGENET[1]}
    return write("base", {"architecture": "resnet18", "num_features": 32, "pretrained_cfg": rules}, shapes)


def resnet50():
    depths = [3, 4, 6, 3]
    modules = {"embedder.embedder": (4, 3, 7, 7)}
    for stage, block, index, shape in resnet_convolutions(4, depths, [1, 3, 1]):
        name = "shortcut" if index is None else f"layer.{index}"
        modules[f"encoder.stages.{stage}.layers.{block}.{name}"] = shape
    shapes = {}
    for name, shape in modules.items():
        shapes |= normed(f"resnet.{name}.convolution", f"resnet.{name}.normalization", shape)
    config = {
        "model_type": "resnet",
        "depths": depths,
        "embedding_size": 4,
        "hidden_sizes": [16, 32, 64, 128],
        "layer_type": "bottleneck",
    }
    processor = {"size": SIDE, "crop_pct": 0.8, "image_mean": IMAGENET[0], "image_std": IMAGENET[1]}
    return write("base", config, shapes, preprocessor_config=processor)
