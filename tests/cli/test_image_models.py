"""Models for images and masks: against their twins in PyTorch, resumed, and misconfigured."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import twins
from support import (
    RAW,
    each_step,
    etude,
    floats,
    outcome,
    parse_table,
    predict,
    refused,
    train,
    write_config,
    write_table,
)

CLASS = np.array([0, 1, 0, 2, 0, 1])  # by falling frequency, as the classes are
NUMBER = np.array([0.5, -1, 2, 0.25, -0.75, 1.5])
IGNORED = 255
CLASS_WEIGHTS = [0.5, 2, 1]


def pixels(height, width, channels=3):
    return np.random.default_rng(0).integers(256, size=(len(CLASS), height, width, channels), dtype=np.uint8)


def masks(height, width):
    values = np.array([0, 1, 2, IGNORED], np.uint8)
    return np.random.default_rng(1).choice(values, (len(CLASS), height, width), p=[0.4, 0.3, 0.2, 0.1])


def write_images(name, images):
    paths = [f"{name}{row}.png" for row in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image.squeeze()).save(path)
    return paths


def task(shape, encoder, mask=None, inputs=None, layers=()):
    """A classifier, or with the keys of a `mask`, a segmenter."""
    columns = {"image": write_images("image", pixels(*shape)), "number": NUMBER}
    if mask is None:
        columns["label"], outputs = np.array(list("abc"))[CLASS], {"label": "category"}
    else:
        columns["mask"], outputs = write_images("mask", masks(*shape[:2])), {"mask": {"type": "image"} | mask}
    inputs = {"image": {"type": "image", "encoder": encoder}} | (inputs or {})
    return [write_table("data.csv", columns), "-c", write_config(inputs, outputs, layers)]


def resnet(depth):
    return {"type": "resnet", "model_variant": depth, "out_channels": 2, "use_pretrained": False}


VARIED_LAYERS = [
    {"out_channels": 9, "kernel_size": [2, 4], "padding": "same", "norm": "batch", "use_bias": False},
    {
        "stride": [1, 2],
        "padding": [1, 2],
        "dilation": 2,
        "pool_kernel_size": 3,
        "pool_stride": 2,
        "pool_padding": 1,
    },
    {"kernel_size": 1, "norm": "layer", "activation": "tanh", "pool_kernel_size": None},
    {"padding": 1, "pool_function": "average", "pool_kernel_size": [2, 3], "pool_padding": [1, 0]},
]
UNET = {"type": "unet", "stack_depth": 2, "out_channels": 3}
SEGNET = {"type": "segnet", "out_channels": 3}
TASKS = {
    "default_cnn": lambda: task((11, 12, 1), {"type": "stacked_cnn"}),
    "varied_cnn": lambda: task(
        (21, 26), {"type": "stacked_cnn", "conv_layers": VARIED_LAYERS, "out_channels": 5, "output_size": 7}
    ),
    "resnet18": lambda: task((40, 35), resnet(18)),
    "resnet50": lambda: task((40, 35), resnet(50)),
    "unet": lambda: task((14, 9), UNET, {"loss": {"class_weights": CLASS_WEIGHTS}}),
    "unet_with_context": lambda: task(
        (8, 10),
        UNET | {"conv_norm": None},
        {"decoder": {"conv_norm": None, "upsampling": "nearest"}},
        {"number": RAW},
        [4],
    ),
    "unet_over_resnet": lambda: task((40, 35), resnet(18), {"decoder": {"upsampling": "bilinear"}}),
    "segnet": lambda: task((45, 34), SEGNET, {"decoder": {"type": "segnet"}}),
}


def predicted_masks(data):
    """The class of each pixel."""
    etude("predict", "before", data, "-o", "predictions.csv")
    paths = parse_table(Path("predictions.csv").read_text())["mask_predictions"]
    return np.array([np.asarray(Image.open(path)) for path in paths])


@pytest.mark.parametrize("name", TASKS)
def test_outputs_and_gradients_match_pytorch(name):
    outputs = predicted_masks if name.startswith(("unet", "segnet")) else twins.numeric_outputs
    tolerance = 5e-3 if name == "resnet50" else 5e-4  # fifty narrow layers magnify float32's rounding
    twins.check("images", name, TASKS[name], outputs, tolerance)


@pytest.mark.parametrize(("depth", "parameters"), [(34, 21_284_672), (50, 23_508_032)])
@pytest.mark.large
def test_a_resnet_has_torchvisions_parameters(depth, parameters):
    arguments = task((8, 8), {"type": "resnet", "model_variant": depth})
    summary = train(
        *arguments, "--set", "trainer.train_steps=1", "--set", "preprocessing.split.probabilities=[1, 0, 0]"
    )
    assert summary["parameters"] == parameters + ((2048 if depth == 50 else 512) + 1) * 3


DROPPING = {
    "type": "stacked_cnn",
    "out_channels": 4,
    "conv_norm": "batch",
    "conv_dropout": 0.2,
    "fc_dropout": 0.2,
}
SMALL_BATCHES = ["--validation", "data.csv", "--set", "trainer.batch_size=4", "--set", "trainer.shards=1"]


@pytest.mark.parametrize("mask", [None, {}], ids=["classes", "mask"])
def test_a_resumed_run_equals_an_unbroken_one(mask):
    arguments = [*task((11, 12), DROPPING, mask), *SMALL_BATCHES]
    train(*arguments, "--set", "trainer.epochs=4", "-o", "whole")
    train(*arguments, "--set", "trainer.epochs=2", "-o", "parts")
    train(*arguments, "--set", "trainer.epochs=4", "-o", "parts", "--resume")
    assert outcome("parts") == outcome("whole")


def test_one_image_is_a_batch_while_every_norm_has_several_pixels():
    single = ["--set", "trainer.batch_size=1", "--validation", "data.csv"]
    assert "more than one row" in refused("train", *task((20, 20), resnet(18)), *single)
    assert train(*task((8, 10), UNET, {}), *single)["steps"] == 3 * len(CLASS)


def test_shards_share_out_images_and_masks_beside_other_features():
    """Without a norm, shards change only the order of sums. Images have unequal counts of scored pixels."""
    plain = {"conv_norm": None}
    columns = {"image": write_images("image", pixels(8, 10)), "mask": write_images("mask", masks(8, 10))}
    data = write_table("data.csv", columns | {"number": NUMBER, "label": CLASS})
    inputs = {"image": {"type": "image", "encoder": UNET | plain, "augmentation": True}, "number": RAW}
    outputs = {"mask": {"type": "image", "decoder": plain}, "label": "category"}
    config = write_config(inputs, outputs, [4], {"optimizer": {"type": "sgd"}, "learning_rate": 0.1})
    for shards, threads in ((1, 1), (3, 1), (2, 2)):
        settings = ["--set", f"trainer.shards={shards}", "--set", f"trainer.threads={threads}"]
        train(data, "--validation", data, "-c", config, *settings, "-o", shards)
        assert each_step("combined/step_loss", str(shards)) == pytest.approx(
            each_step("combined/step_loss", "1"), rel=1e-5
        )


def test_a_prediction_does_not_depend_on_its_neighbours():
    train(*task((20, 20), resnet(18)), *SMALL_BATCHES, "-o", "run")
    together = floats(predict("run", "data.csv")["label_probabilities_a"])
    alone = floats(predict("run", write_table("one.csv", {"image": ["image3.png"]}))["label_probabilities_a"])
    assert len(set(together)) == len(CLASS)
    assert alone[0] == pytest.approx(together[3], abs=1e-6)


@pytest.mark.parametrize(
    ("encoder", "mask", "words"),
    [
        ({"kernel_size": 5}, None, "conv.1: the kernel spans 5 x 5 pixels, but its input has only 2 x 3"),
        ({"padding": "full"}, None, "padding: expected valid, same or a number"),
        ({"stride": [1, 2, 3]}, None, "stride: expected one value, or [down, across]"),
        ({"pool_padding": 2}, None, "pool_padding is more than half"),
        ({"num_conv_layers": 2, "conv_layers": [{}]}, None, "num_conv_layers is not the length"),
        (resnet(20), None, "model_variant: the choices are"),
        (resnet(18) | {"trainable": False}, None, "only pretrained weights can be frozen"),
        (SEGNET, None, "down.3: the pool spans 2 x 2 pixels, but its input has only 1 x 1"),
        (UNET, {"loss": {"class_weights": [1, 2]}}, "expected 3 weights, from the lowest pixel up"),
        (UNET, {"decoder": {"type": "segnet"}}, "the segnet decoder needs the segnet encoder"),
    ],
)
def test_a_model_that_cannot_fit_is_refused(encoder, mask, words):
    assert words in refused("train", *task((9, 10), {"type": "stacked_cnn"} | encoder, mask), "-o", "run")


def test_mixed_precision_leaves_a_layer_to_winograds_method_where_that_is_faster():
    layers = [{"kernel_size": size, "activation": "tanh", "pool_function": "average"} for size in (3, 3, 5)]
    cnn = {"type": "stacked_cnn", "conv_layers": layers, "out_channels": 32, "fc_activation": "tanh"}
    arguments = task((48, 48), cnn)
    mixing = [*arguments, "--set", "trainer.use_mixed_precision=true"]
    if train(*mixing)["engine"]["precision"] == "float32":
        pytest.skip("this processor has no bfloat16")
    ops = json.loads(Path("run/profile.json").read_text())["ops"]
    kernels = {(op["layer"], op["kernel"]) for op in ops if op["op"].startswith("convolve")}
    has_amx = "amx_bf16" in Path("/proc/cpuinfo").read_text()
    assert {kernel for kernel in kernels if kernel[0] != "encoders.image.conv.0"} == {
        ("encoders.image.conv.1", "onednn" if has_amx else "winograd"),
        ("encoders.image.conv.2", "onednn"),
    }
    start, exact = twins.descend(arguments, 0, "start"), twins.descend(arguments, 1, "exact")
    mixed = twins.descend(mixing, 1, "mixed")
    for name in (f"encoders.image.conv.{layer}.weight" for layer in range(3)):
        error = np.linalg.norm(mixed[name] - exact[name]) / np.linalg.norm(start[name] - exact[name])
        assert 1e-4 < error < 2e-2
