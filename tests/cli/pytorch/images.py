"""Writes images.json."""

import torch
from layers import batch_norm, classify, linear
from torch.nn import functional

import twins
from test_image_models import CLASS, CLASS_WEIGHTS, IGNORED, NUMBER, TASKS, masks, pixels

ENCODER, DECODER = "encoders.image", "decoders.mask"


def images(*shape):
    return torch.tensor(pixels(*shape) / 255).permute(0, 3, 1, 2)


def flatten(x):
    """With the channels last."""
    return x.permute(0, 2, 3, 1).flatten(1)


def convolve(weights, layer, x, function=functional.conv2d, **settings):
    return function(
        x, weights[f"{layer}.weight"].permute(3, 2, 0, 1), weights.get(f"{layer}.bias"), **settings
    )


def normed(weights, layer, x, training, stride=1):
    x = convolve(weights, layer, x, stride=stride, padding=len(weights[f"{layer}.weight"]) // 2)
    return batch_norm(weights, layer, x, training) if f"{layer}.norm.weight" in weights else x


def plain_layers(weights, level, x, training, count):
    for index in range(count):
        x = normed(weights, f"{level}.{index}", x, training).relu()
    return x


def dense_classifier(weights, x):
    return classify(weights, "label", linear(weights, f"{ENCODER}.fc.0", flatten(x)).relu(), CLASS)


def default_cnn(weights, training):
    x = images(11, 12, 1)
    for index in range(2):
        x = functional.max_pool2d(convolve(weights, f"{ENCODER}.conv.{index}", x).relu(), 2)
    return dense_classifier(weights, x)


def varied_cnn(weights, training):
    layers = [f"{ENCODER}.conv.{index}" for index in range(4)]
    x = convolve(weights, layers[0], images(21, 26), padding="same")
    x = functional.max_pool2d(batch_norm(weights, layers[0], x, training).relu(), 2)
    x = convolve(weights, layers[1], x, stride=(1, 2), padding=(1, 2), dilation=2).relu()
    x = convolve(weights, layers[2], functional.max_pool2d(x, 3, 2, 1))
    affine = (
        weights[f"{layers[2]}.norm.{part}"].view(*x.shape[2:], -1).permute(2, 0, 1)
        for part in ("weight", "bias")
    )
    x = functional.layer_norm(x, x.shape[1:], *affine).tanh()
    x = functional.avg_pool2d(convolve(weights, layers[3], x, padding=1).relu(), (2, 3), padding=(1, 0))
    return dense_classifier(weights, x)


def residual_block(weights, block, x, training, stride):
    strides = (1, stride, 1) if f"{block}.conv3.weight" in weights else (stride, 1)
    y = x
    for index, own in enumerate(strides):
        y = normed(weights, f"{block}.conv{index + 1}", y.relu() if index else y, training, own)
    if f"{block}.downsample.weight" in weights:
        x = normed(weights, f"{block}.downsample", x, training, stride)
    return (x + y).relu()


def resnet_maps(weights, training, blocks):
    maps = [normed(weights, f"{ENCODER}.conv1", images(40, 35), training, 2).relu()]
    x = functional.max_pool2d(maps[0], 3, 2, 1)
    for stage, count in enumerate(blocks):
        for block in range(count):
            stride = 2 if stage and not block else 1
            x = residual_block(weights, f"{ENCODER}.layer{stage + 1}.{block}", x, training, stride)
        maps.append(x)
    return maps


def resnet(*blocks):
    return lambda weights, training: classify(
        weights, "label", resnet_maps(weights, training, blocks)[-1].mean((2, 3)), CLASS
    )


def resize(x, size, mode="bilinear"):
    return functional.interpolate(x, tuple(size), mode=mode)


def segment(scores, size, class_weights=(1, 1, 1)):
    """The divisor is the count of pixels, whatever their weights."""
    scores, classes = resize(scores, size), torch.tensor(masks(*size)).long()
    loss = functional.cross_entropy(
        scores, classes, torch.tensor(class_weights).double(), ignore_index=IGNORED, reduction="sum"
    )
    return loss / (classes != IGNORED).sum(), scores.argmax(1)


def unet_maps(weights, training, x):
    maps = []
    for level in range(3):
        maps.append(plain_layers(weights, f"{ENCODER}.down.{level}", x, training, 2))
        x = functional.max_pool2d(maps[-1], 2)
    return maps


def unet_scores(weights, training, maps, mode=None):
    *skips, x = maps
    for level, skip in reversed(list(enumerate(skips))):
        layer = f"{DECODER}.up.{level}"
        if mode:
            x = convolve(weights, layer, resize(x, skip.shape[2:], mode))
        else:
            x = resize(convolve(weights, layer, x, functional.conv_transpose2d, stride=2), skip.shape[2:])
        x = plain_layers(weights, layer, torch.cat([x, skip], 1), training, 2)
    return convolve(weights, DECODER, x)


def unet(weights, training):
    maps = unet_maps(weights, training, images(14, 9))
    return segment(unet_scores(weights, training, maps), (14, 9), CLASS_WEIGHTS)


def unet_with_context(weights, training):
    *skips, bottom = unet_maps(weights, training, images(8, 10))
    hidden = linear(
        weights, "combiner.fc.0", torch.cat([bottom.mean((2, 3)), torch.tensor(NUMBER)[:, None]], 1)
    )
    bottom = bottom + linear(weights, f"{DECODER}.context", hidden.relu())[..., None, None]
    return segment(unet_scores(weights, training, [*skips, bottom], "nearest"), (8, 10))


def unet_over_resnet(weights, training):
    maps = resnet_maps(weights, training, (2, 2, 2, 2))
    return segment(unet_scores(weights, training, maps, "bilinear"), (40, 35))


def segnet(weights, training):
    x, pools = images(45, 34), []
    for level, count in enumerate((2, 2, 3, 3, 3)):
        full = plain_layers(weights, f"{ENCODER}.down.{level}", x, training, count)
        x, indices = functional.max_pool2d(full, 2, return_indices=True)
        pools.append((level, count if level else 1, indices, full.shape[2:]))
    for level, count, indices, size in reversed(pools):
        x = functional.max_unpool2d(x, indices, 2, output_size=size)
        x = plain_layers(weights, f"{DECODER}.up.{level}", x, training, count)
    return segment(convolve(weights, DECODER, x, padding=1), (45, 34))


if __name__ == "__main__":
    named = (default_cnn, varied_cnn, unet, unet_with_context, unet_over_resnet, segnet)
    resnets = {"resnet18": resnet(2, 2, 2, 2), "resnet50": resnet(3, 4, 6, 3)}
    twins.record("images", TASKS, {twin.__name__: twin for twin in named} | resnets)
