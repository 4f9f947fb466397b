"""KerasTuner's Hyperband on the configurations that Etude drew, with an oracle and a worker per core."""

import json
import os
import socket
import subprocess
import sys
from typing import Any

import numpy as np

from searches import CORES, TASK, WORK, finish

Params = dict[str, Any]


def mlp(keras: Any, params: Params, shapes: list[tuple[int, ...]]) -> Any:
    width, layers = params["combiner.output_size"], params["combiner.num_fc_layers"]
    hidden = [keras.layers.Dense(width, activation="relu") for _ in range(layers)]
    model = keras.Sequential([keras.Input(shapes[0]), *hidden, keras.layers.Dense(2)])
    model.compile(
        keras.optimizers.Adam(params["trainer.learning_rate"]),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        **TASK["compile"],
    )
    return model


def branches(keras: Any, params: Params, shapes: list[tuple[int, ...]]) -> Any:
    def branch(x: Any) -> Any:
        for _ in range(params["depth"]):
            x = keras.layers.Conv1D(
                params["filters"], params["kernel"], activation=params["conv_activation"]
            )(x)
            x = keras.layers.MaxPooling1D(4)(x)
        return keras.layers.GlobalAveragePooling1D()(x)

    inputs = [keras.Input(shape) for shape in shapes]
    x = keras.layers.Concatenate()([branch(signal) for signal in inputs])
    for layer in range(1, 3 + params["third_layer"]):
        x = keras.layers.Dense(params[f"width_{layer}"], activation=params["dense_activation"])(x)
    model = keras.Model(tuple(inputs), keras.layers.Dense(1)(x))
    model.compile(keras.optimizers.Adam(1e-3), "mse", metrics=["mae"], **TASK["compile"])
    return model


def take_part(role: str) -> None:
    import keras
    import keras_tuner
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    arrays = dict(np.load(TASK["arrays"]))

    def batches(split: str, size: int) -> Any:
        x = tuple(array for name, array in arrays.items() if name.startswith(f"{split}_x"))
        return (
            tf.data.Dataset.from_tensor_slices((x if len(x) > 1 else x[0], arrays[f"{split}_y"]))
            .batch(size)
            .cache()
        )

    def build(values: Any) -> Any:
        params = TASK["trials"][values.Int("trial", 0, len(TASK["trials"]) - 1)]["params"]
        shapes = [array.shape[1:] for name, array in arrays.items() if name.startswith("training_x")]
        return {"mlp": mlp, "branches": branches}[TASK["model"]](keras, params, shapes)

    unused = list(range(len(TASK["trials"])))

    def next_values(oracle: Any) -> Params | None:
        """The oracle's draw: the next configuration that Etude had in this bracket."""
        fitting = [n for n in unused if TASK["trials"][n]["bracket"] == oracle._current_bracket] or unused
        return {"trial": unused.pop(unused.index(fitting[0]))} if fitting else None

    keras_tuner.oracles.HyperbandOracle._random_values = next_values
    tuner = keras_tuner.Hyperband(
        build, TASK["objective"], TASK["max_t"], 3, directory=WORK, project_name="search"
    )
    done = []
    count = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: done.append(1))
    training = batches("training", TASK["batch"]).shuffle(1000)
    tuner.search(
        training, validation_data=batches("validation", 8 * TASK["batch"]), callbacks=[count], verbose=0
    )
    best = tuner.oracle.get_best_trials()[0]
    score = tuner.load_model(best).evaluate(batches("test", 8 * TASK["batch"]), verbose=0)[1]
    version = (
        f"KerasTuner {keras_tuner.__version__} with Keras {keras.__version__} on TensorFlow {tf.__version__}"
    )
    (WORK / f"{role}.json").write_text(json.dumps([best.score, score, len(done), version]))


def lead() -> None:
    """The oracle lingers after its workers have ended, which is not counted."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    oracle = {
        "KERASTUNER_ORACLE_IP": "127.0.0.1",
        "KERASTUNER_ORACLE_PORT": str(port),
        "OMP_NUM_THREADS": "1",
    }
    roles = [f"tuner{number}" for number in range(CORES)]
    chief, *workers = (
        subprocess.Popen(
            [sys.executable, __file__, role], env=os.environ | oracle | {"KERASTUNER_TUNER_ID": role}
        )
        for role in ["chief", *roles]
    )
    failed = [worker.wait() for worker in workers]
    chief.kill()
    chief.wait()
    if any(failed):
        sys.exit("a worker failed")
    results = [json.loads((WORK / f"{role}.json").read_text()) for role in roles]
    _, score, _, version = min(results)
    finish(version, sum(result[2] for result in results), len(TASK["trials"]), score)


if __name__ == "__main__":
    take_part(sys.argv[1]) if sys.argv[1:] else lead()
