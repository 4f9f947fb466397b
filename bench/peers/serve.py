"""The peers' side of bench/peer.py: a line of JSON in, a line of JSON out."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heap import keep_heap

Json = dict[str, Any]
Inputs = NDArray[np.float32]  # [batches][batch][width]
Labels = NDArray[np.int32]  # [batches][batch]
Trainer = Callable[[int], float]  # trains for a number of epochs, and returns the seconds that they took
Builder = Callable[[list[int], Inputs, Labels, str], Trainer]  # from the widths, the data and a variant


def limit_cores() -> int:
    """To the number on the command line. Call it before the framework starts its threads."""
    threads = int(sys.argv[1])
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    return threads


def answer_requests(version: str, variants: Iterable[str], answer: Callable[[Json], Json]) -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a framework prints goes to the log
    print(json.dumps({"version": version, "variants": list(variants)}), file=replies)
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), file=replies)


def serve(version: str, variants: Iterable[str], build: Builder) -> None:
    keep_heap()
    trainers: dict[tuple[str, str], Trainer] = {}

    def answer(request: Json) -> Json:
        key = (request["data"], request["variant"])
        if key not in trainers:
            data = np.load(request["data"])
            trainers[key] = build(request["widths"], data["x"], data["y"], request["variant"])
            trainers[key](1)  # compiles
        return {"seconds": trainers[key](request["epochs"])}

    answer_requests(version, variants, answer)
