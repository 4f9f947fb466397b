"""JAX and Optax with donated buffers and batches on the device: a compiled step, or a compiled epoch."""

import itertools
import time
from typing import Any

import jax
import optax

from serve import Inputs, Labels, Trainer, limit_cores, serve

OPTIMIZER = optax.adam(1e-3)


def loss(layers: Any, rows: Any, labels: Any) -> Any:
    for weight, bias in layers[:-1]:
        rows = jax.nn.relu(rows @ weight + bias)
    weight, bias = layers[-1]
    return optax.softmax_cross_entropy_with_integer_labels(rows @ weight + bias, labels).mean()


def step(state: Any, batch: Any) -> Any:
    layers, moments = state
    value, gradients = jax.value_and_grad(loss)(layers, *batch)
    updates, moments = OPTIMIZER.update(gradients, moments)
    return (optax.apply_updates(layers, updates), moments), value


def epoch(state: Any, batches: Any) -> Any:
    return jax.lax.scan(step, state, batches)


def build(widths: list[int], x: Inputs, y: Labels, variant: str) -> Trainer:
    initialise = jax.nn.initializers.glorot_uniform()
    layers = [
        (initialise(jax.random.key(number), shape), jax.numpy.zeros(shape[1]))
        for number, shape in enumerate(itertools.pairwise(widths))
    ]
    state = (layers, OPTIMIZER.init(layers))
    advance = jax.jit(step if variant == "jit" else epoch, donate_argnums=0)
    calls = jax.device_put(list(zip(x, y, strict=True)) if variant == "jit" else [(x, y)])

    def train(epochs: int) -> float:
        nonlocal state
        start = time.perf_counter()
        for data in calls * epochs:
            state, _ = advance(state, data)
        jax.block_until_ready(state)
        return time.perf_counter() - start

    return train


if __name__ == "__main__":
    jax.config.update("jax_cpu_enable_async_dispatch", limit_cores() > 1)
    serve(f"JAX {jax.__version__}", ["jit", "jit and scan"], build)
