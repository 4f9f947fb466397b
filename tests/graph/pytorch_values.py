"""Writes pytorch_values.json: PyTorch's activations, norms, losses and rounding, for test_reference.c."""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

torch.manual_seed(1)
torch.set_default_dtype(torch.float64)
EPSILON, DELTA, FOCUS = 1e-3, 0.75, 1.5

# In the order of et_activation.
ACTIVATIONS: list[Callable[[Tensor], Tensor]] = [
    torch.clone,
    functional.relu,
    functional.relu6,
    functional.leaky_relu,
    functional.elu,
    functional.selu,
    torch.sigmoid,
    functional.logsigmoid,
    torch.tanh,
    functional.softplus,
    functional.gelu,
    functional.silu,
    functional.mish,
    functional.hardsigmoid,
    functional.hardswish,
]
# In the order of et_loss_kind.
LOSSES: list[Callable[..., Tensor]] = [
    functional.mse_loss,
    functional.l1_loss,
    lambda scores, targets: functional.huber_loss(scores, targets, delta=DELTA),
    functional.binary_cross_entropy_with_logits,
    functional.cross_entropy,
]


def focal(cross_entropy: Tensor) -> Tensor:
    return ((1 - (-cross_entropy).exp()) ** FOCUS * cross_entropy).mean()


def focal_logistic(scores: Tensor, targets: Tensor) -> Tensor:
    return focal(functional.binary_cross_entropy_with_logits(scores, targets, reduction="none"))


def focal_softmax(scores: Tensor, targets: Tensor) -> Tensor:
    return focal(functional.cross_entropy(scores, targets))


def draw(*shape: int) -> Tensor:
    """Multiples of 1/16, which are short in the file and exact in float32."""
    return ((torch.randn(*shape) * 24).round() / 16).requires_grad_()


def listed(**tensors: Tensor) -> dict[str, list[float]]:
    return {name: [float(f"{x:.9g}") for x in t.detach().flatten().tolist()] for name, t in tensors.items()}


def activation(function: Callable[[Tensor], Tensor]) -> dict[str, list[float]]:
    x = torch.tensor([-30, -3.5, -2.5, -0.5, 0, 0.125, 1, 2.5, 4, 6, 7, 30], requires_grad=True)
    y = function(x)
    y.sum().backward()
    return listed(x=x, y=y, slope=x.grad)


def norm(function: Callable[[Tensor, Tensor, Tensor], Tensor]) -> dict[str, list[float]]:
    x, scale, shift, dy = draw(4, 3), draw(3), draw(3), draw(4, 3)
    y = function(x, scale, shift)
    y.backward(dy)
    return listed(x=x, scale=scale, shift=shift, dy=dy, y=y, dx=x.grad, dscale=scale.grad, dshift=shift.grad)


def batch_norm(training: bool) -> dict[str, list[float]]:
    """When training, a momentum of one leaves the batch's own statistics."""
    mean, variance = draw(3).detach(), draw(3).detach().abs()
    case = norm(
        lambda x, scale, shift: functional.batch_norm(x, mean, variance, scale, shift, training, 1, EPSILON)
    )
    return case | listed(mean=mean, variance=variance)


def loss(function: Callable[..., Tensor]) -> dict[str, list[float]]:
    """Four rows of two members, each with three scores."""
    scores, weights = draw(4, 2, 3), torch.tensor([0.5, 0, 1, 0.25])
    classes = function in (functional.cross_entropy, focal_softmax)
    targets = torch.randint(3, (4,)) if classes else torch.randint(2, (4, 3)).double()
    means = [sum(function(member, targets[row]) for member in scores[row]) / 2 for row in range(4)]
    losses = weights * torch.stack(means)
    losses.sum().backward()
    return listed(scores=scores, targets=targets, weights=weights, losses=losses, dscores=scores.grad)


def predictions() -> dict[str, list[float]]:
    scores = draw(4, 2, 3)
    true = scores.view(4, 6).sigmoid().mean(1)
    sigmoid = torch.stack([1 - true, true], 1)
    return listed(scores=scores, identity=scores.mean(1), sigmoid=sigmoid, softmax=scores.softmax(2).mean(1))


def rounding() -> dict[str, list[float]]:
    x = torch.tensor(
        [1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8 - 2**-20, 2 - 2**-9, 3.14159, 1e-20, -7e30]
    ).float()
    return listed(x=x, y=x.bfloat16())


values = {
    "activations": [activation(function) for function in ACTIVATIONS],
    "batch_norm": batch_norm(training=True),
    "batch_norm_frozen": batch_norm(training=False),
    "layer_norm": norm(lambda x, scale, shift: functional.layer_norm(x, (3,), scale, shift, EPSILON)),
    "losses": [loss(function) for function in LOSSES],
    "predictions": predictions(),
    "rounding": rounding(),
    "focal_losses": [loss(focal_logistic), loss(focal_softmax)],
}
lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items()]
Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
