"""The convolutional networks in PyTorch."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional


def block(inputs: int, outputs: int, size: int = 3, stride: int = 1, padding: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, padding, bias=False), nn.BatchNorm2d(outputs)]


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def small_cnn(classes: int) -> nn.Module:
    layers = []
    for inputs, outputs in ((1, 32), (32, 64)):
        layers += [*block(inputs, outputs), relu(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 7 * 7, 128), relu(), nn.Linear(128, classes))


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(*block(inputs, outputs, stride=stride), relu(), *block(outputs, outputs))
        self.shortcut = nn.Sequential(*(block(inputs, outputs, 1, stride, 0) if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet18(classes: int) -> nn.Module:
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    stem = [*block(3, 64, 7, 2, 3), relu(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, classes)]
    return nn.Sequential(*stem, *itertools.starmap(Residual, itertools.pairwise(widths)), *head)


class SegNet(nn.Module):  # type: ignore[misc]
    DOWN = ((3, 64, 64), (64, 128, 128), (128, 256, 256, 256), (256, 512, 512, 512), (512, 512, 512, 512))

    def __init__(self, classes: int) -> None:
        super().__init__()

        def stage(widths: tuple[int, ...]) -> nn.Module:
            pairs = itertools.pairwise(widths)
            return nn.Sequential(*(layer for pair in pairs for layer in (*block(*pair), relu())))

        self.down = nn.ModuleList(map(stage, self.DOWN))
        self.up = nn.ModuleList(stage(widths[::-1]) for widths in (*self.DOWN[:0:-1], (64, 64)))
        self.scores = nn.Conv2d(64, classes, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        places = []
        for stage in self.down:
            x = stage(x)
            size = x.shape[2:]
            x, indices = functional.max_pool2d(x, 2, return_indices=True)
            places.append((indices, size))
        for stage, (indices, size) in zip(self.up, reversed(places), strict=True):
            x = stage(functional.max_unpool2d(x, indices, 2, output_size=size))
        return self.scores(x)


class Branches(nn.Module):  # type: ignore[misc]
    """Takes [rows, channels, 1, steps] for each branch: only 2-D layers have a channels-last form."""

    def __init__(self, count: int, steps: int, channels: int) -> None:
        super().__init__()
        pool, width = 8, 32

        def branch() -> nn.Module:
            layers = [nn.Conv2d(channels, 16, (1, 8)), relu(), nn.Conv2d(16, 16, (1, 8)), relu()]
            layers += [nn.MaxPool2d((1, pool)), nn.Flatten(), nn.Linear((steps - 14) // pool * 16, width)]
            return nn.Sequential(*layers, relu())

        self.branches = nn.ModuleList(branch() for _ in range(count))
        self.head = nn.Sequential(
            nn.Linear(count * width, 128), relu(), nn.Linear(128, 64), relu(), nn.Linear(64, 1)
        )

    def forward(self, *signals: Tensor) -> Tensor:
        return self.head(torch.cat([branch(x) for branch, x in zip(self.branches, signals, strict=True)], 1))
