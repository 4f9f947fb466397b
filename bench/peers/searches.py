"""What the tuners' scripts share. Each reads a task that bench/tuners.py wrote, and prints one JSON line."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from heap import KEPT_HEAP, keep_heap

TASK: dict[str, Any] = json.loads(Path(os.environ["ETUDE_BENCH_TASK"]).read_text())
WORK = Path(TASK["folder"])
CORES = 2

keep_heap()


def start_ray() -> None:
    """On loopback, with no dashboard and no reports. Even then Ray asks cloud providers' metadata services
    where it runs, unless its home folder holds a cluster's config."""
    (WORK / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(
        KEPT_HEAP,  # its workers do not import this module
        HOME=str(WORK),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        PYTHONPATH=str(Path(__file__).parent),
    )
    import ray

    ray.init(address="local", num_cpus=CORES, num_gpus=0, include_dashboard=False, log_to_driver=False)


def finish(version: str, epochs: int, trials: int, score: float, **more: object) -> None:
    """`score` is the winner's on the test rows."""
    print("\n" + json.dumps({"version": version, "epochs": epochs, "trials": trials, "score": score, **more}))
    sys.stdout.flush()
