"""The package beside PyTorch, and under a launcher."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import etude
from samples import PATIENCE, QUICK, fruit, weights

SHARDED = {"trainer.shards": 2, "trainer.threads": 1}
# It needs NumPy and PyTorch, and may be another environment's.
TORCH = os.environ.get("ETUDE_BENCH_TORCH") or (importlib.util.find_spec("torch") and sys.executable)

BESIDE_TORCH = f"""
import sys
if sys.argv[1] == "etude":
    import etude
    etude.__version__
import torch, etude

def product():
    return (torch.ones(300, 300) @ torch.ones(300, 300)).sqrt().round().sum().item()

threads, expected, seen = torch.get_num_threads(), product(), []
callbacks = [lambda _: seen.append(product())]
etude.train("data.csv", "ripe", {QUICK}, output="run", threads=2, callbacks=callbacks)
assert set(seen) == {{product()}} == {{expected}} and torch.get_num_threads() == threads
assert torch.tensor(1e-40).mul(1).item() > 0

def objective(trial):
    torch.set_num_threads(2)
    return product()

study = etude.Study({{"x": {{"space": "boolean"}}}}).optimize(objective, jobs=2)
assert study.best_score == expected
"""


@pytest.mark.large
@pytest.mark.skipif(not TORCH, reason="PyTorch is not installed")
@pytest.mark.parametrize("first", ["torch", "etude"])
def test_pytorch_works_before_during_and_after_a_run(first):
    fruit().to_csv("data.csv", index=False)
    subprocess.run([TORCH, "-c", BESIDE_TORCH, first], check=True, timeout=PATIENCE)
    assert weights("run") == weights(etude.train("data.csv", "ripe", QUICK, threads=2, output="alone").folder)


@pytest.mark.large
def test_two_processes_train_twice_and_each_gets_the_model():
    module = Path(os.environ["ETUDE_LIBRARY"]).with_name("libetude_mpich.so")
    if not (shutil.which("mpirun.mpich") and module.exists()):
        pytest.skip("MPICH is not installed")
    isolation = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*isolation, "true"], capture_output=True).returncode:
        pytest.skip("a launcher listens on every interface, and cannot be given only a loopback here")
    fruit().to_csv("data.csv", index=False)
    script = f"""
import etude, os
for output in ("first", "run"):
    run = etude.train("data.csv", "ripe", {QUICK}, set={SHARDED}, output=output, quiet=True)
os.write(1, b"%s " % run.outputs[0]["name"].encode())"""
    launch = [*isolation, "mpirun.mpich", "-iface", "lo", "-n", "2", sys.executable, "-c", script]
    environment = os.environ | {"UCX_TLS": "self,posix"}
    assert subprocess.check_output(launch, env=environment, timeout=PATIENCE).split() == [b"ripe"] * 2
    assert weights("run") == weights(
        etude.train("data.csv", "ripe", QUICK, set=SHARDED, output="alone").folder
    )
