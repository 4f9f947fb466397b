"""The small CNN on two one-core workers, with DistributedDataParallel over gloo: DATA BATCH STEPS ROUNDS."""

import json
import os
import sys
import tempfile
import time

import numpy as np
import torch
from torch import distributed, multiprocessing
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from heap import keep_heap
from torch_convolutional import small_cnn
from torch_tuned import set_up

WORKERS = 2


def time_steps(rank: int, compiled: bool) -> list[float]:
    data = np.load(sys.argv[1])
    batch, steps, rounds = map(int, sys.argv[2:])
    images, labels = torch.from_numpy(data["image"]).permute(0, 3, 1, 2), torch.from_numpy(data["label"])
    model = DistributedDataParallel(
        small_cnn(10).to(memory_format=torch.channels_last),
        broadcast_buffers=False,
        gradient_as_bucket_view=True,
        bucket_cap_mb=1,
    )
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    forward = torch.compile(model) if compiled else model
    samples = []
    for _ in range(rounds + 1):  # the first warms up
        distributed.barrier()
        start = time.perf_counter()
        for step in range(steps):
            first = step * batch % len(labels) + rank * batch // WORKERS
            rows = slice(first, first + batch // WORKERS)
            optimizer.zero_grad()
            functional.cross_entropy(forward(images[rows] / 255), labels[rows]).backward()
            optimizer.step()
        samples.append((time.perf_counter() - start) / steps)
    return samples[1:]


def work(rank: int, meeting: str) -> None:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    set_up(1)
    keep_heap()
    distributed.init_process_group("gloo", init_method=f"file://{meeting}", rank=rank, world_size=WORKERS)
    samples = {"eager": time_steps(rank, False), "compiled": time_steps(rank, True)}
    if rank == 0:
        print(json.dumps({"samples": samples, "version": f"PyTorch {torch.__version__.partition('+')[0]}"}))
    sys.stdout.flush()
    distributed.barrier()
    os._exit(0)  # after a compiled model, gloo's threads can abort the interpreter's shutdown


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        multiprocessing.spawn(work, (f"{folder}/meeting",), WORKERS)
