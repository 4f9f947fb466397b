"""Keras `fit` on TensorFlow, from a cached data set, with and without XLA and several steps to a call."""

import time

import keras
import tensorflow as tf

from serve import Inputs, Labels, Trainer, limit_cores, serve

# Whether XLA compiles, and whether one call runs a whole epoch.
VARIANTS = {"graph, epoch per call": (False, True), "XLA": (True, False), "XLA, epoch per call": (True, True)}


def build(widths: list[int], x: Inputs, y: Labels, variant: str) -> Trainer:
    xla, epoch_per_call = VARIANTS[variant]
    hidden = [keras.layers.Dense(width, activation="relu") for width in widths[1:-1]]
    model = keras.Sequential([keras.Input((widths[0],)), *hidden, keras.layers.Dense(widths[-1])])
    model.compile(
        optimizer=keras.optimizers.Adam(1e-3),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        jit_compile=xla,
        steps_per_execution=len(x) if epoch_per_call else 1,
    )
    batches = tf.data.Dataset.from_tensor_slices((x, y)).cache().repeat()

    def train(epochs: int) -> float:
        marks: list[float] = []  # around the steps alone, without the set-up of `fit`

        def mark(*_: object) -> None:
            marks.append(time.perf_counter())

        clock = keras.callbacks.LambdaCallback(on_epoch_begin=mark, on_epoch_end=mark)
        model.fit(batches, steps_per_epoch=epochs * len(x), shuffle=False, verbose=0, callbacks=[clock])
        return marks[1] - marks[0]

    return train


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(limit_cores())
    keras.utils.set_random_seed(0)
    serve(f"Keras {keras.__version__} on TensorFlow {tf.__version__}", VARIANTS, build)
