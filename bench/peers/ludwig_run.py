"""Trains with Ludwig's local back end, and writes no logs or checkpoints: CONFIG DATA FOLDER THREADS HEAP."""

import json
import sys
import time
from statistics import median

import ludwig
from ludwig.api import LudwigModel
from ludwig.callbacks import Callback

from heap import keep_heap, peak_bytes
from torch_tuned import set_up


class Clock(Callback):  # type: ignore[misc]
    """An epoch ends after its evaluation."""

    def __init__(self) -> None:
        self.start = 0.0
        self.epochs: list[float] = []

    def on_epoch_start(self, *_: object, **__: object) -> None:
        self.start = time.perf_counter()

    def on_epoch_end(self, *_: object, **__: object) -> None:
        self.epochs.append(time.perf_counter() - self.start)


def main(config: str, data: str, folder: str, threads: str, heap: str) -> None:
    set_up(int(threads))
    if heap == "kept":
        keep_heap()
    clock = Clock()
    model = LudwigModel(config, backend="local", callbacks=[clock])
    curves = model.train(
        data, output_directory=folder, skip_save_progress=True, skip_save_log=True
    ).train_stats
    losses = curves.validation["label"]["loss"]
    result = {
        "epoch_seconds": median(clock.epochs),
        "peak_bytes": peak_bytes(),
        "accuracy": float(curves.test["label"]["accuracy_micro"][losses.index(min(losses))]),
        "parameters": sum(parameter.numel() for parameter in model.model.parameters()),
        "version": f"Ludwig {ludwig.__version__}",
    }
    print("\n" + json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
