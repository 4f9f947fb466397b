"""The command under real launchers. tests/api/test_workers.c has the arithmetic, and bench/sameness.py the
full matrix and TCP."""

import contextlib
import fcntl
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

import checkpoints
from studies import RATE, fruit_study
from support import (
    BINARY,
    LIBRARY,
    PATIENCE,
    each_step,
    etude,
    fruit,
    fruit_task,
    outcome,
    refused,
    resumed_step,
    train,
    wait_until,
    weights,
    write_config,
    write_table,
)

pytestmark = pytest.mark.large  # MPI itself leaks

LAUNCHERS = {
    "openmpi": ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
    "mpich": ["mpirun.mpich", "-iface", "lo"],
}
ON_THIS_HOST = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "UCX_TLS": "self,posix",
}
NO_NETWORK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
SIX_SHARDS = {"shards": 6, "threads": 1}
ENDLESS = ["--set", "trainer.epochs=1000000"]


@pytest.fixture(scope="module")
def isolation():
    """A launcher listens on every interface, so where the system allows, it gets only a loopback."""
    works = (
        shutil.which("unshare") and not subprocess.run([*NO_NETWORK, "true"], capture_output=True).returncode
    )
    return NO_NETWORK if works else []


class Launcher:
    def __init__(self, name, isolation):
        if not (shutil.which(LAUNCHERS[name][0]) and (BINARY.parent / f"libetude_{name}.so").exists()):
            pytest.skip(f"{name} is not installed")
        self.command = [*isolation, *LAUNCHERS[name]]
        self.started = []

    def start(self, *words, timeout=PATIENCE):
        # Launchers that share a temporary folder race to remove it, and a killed one leaves its files.
        own = dict.fromkeys(["TMPDIR", "OMPI_MCA_btl_vader_backing_directory"], str(Path.cwd()))
        environment = os.environ | ON_THIS_HOST | own | {"ETUDE_WORKER_TIMEOUT": str(timeout)}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.started.append(
            subprocess.Popen([*self.command, *map(str, words)], env=environment, text=True, **streams)
        )
        return self.started[-1]

    def launch(self, *words, status=0, **options):
        job = self.start(*words, **options)
        done = subprocess.CompletedProcess(words, 0, *job.communicate(timeout=PATIENCE))
        assert job.returncode == status, done.stderr
        return done

    def train(self, workers, *arguments, **options):
        return self.launch("-n", workers, BINARY, "train", *arguments, **options)

    def start_training(self, workers, *arguments, **options):
        """The job and each rank's process id, once it has a checkpoint."""
        job = self.start("-n", workers, BINARY, "train", *arguments, "--quiet", **options)
        wait_until(Path("run/checkpoints/latest.ckpt").exists, job)
        return job, ranks()


def launcher_fixture(*names):
    @pytest.fixture(params=names)
    def fixture(request, isolation):
        launcher = Launcher(request.param, isolation)
        yield launcher
        for job in launcher.started:
            job.kill()
        for process in ranks().values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)

    return fixture


mpi = launcher_fixture(*LAUNCHERS)
one_mpi = launcher_fixture("openmpi")
mpich = launcher_fixture("mpich")


def ranks():
    """The living processes that this test's launchers have started, known by its own cache folder."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            pairs = (folder / "environ").read_bytes().decode(errors="replace").split("\0")
            variables = dict(pair.partition("=")[::2] for pair in pairs)
            rank = variables.get("OMPI_COMM_WORLD_RANK") or variables.get("PMI_RANK")
            if rank and variables.get("ETUDE_CACHE") == os.environ["ETUDE_CACHE"]:
                found[int(rank)] = int(folder.name)
    return found


def ending_of(job):
    """All that a job has printed, which must fail and leave no process."""
    printed = "".join(job.communicate(timeout=PATIENCE))
    assert job.returncode != 0
    deadline = time.monotonic() + 20
    while ranks():
        assert time.monotonic() < deadline, printed
        time.sleep(0.01)
    return printed


def mixed_task(**trainer):
    """A table, texts of uneven length, and augmented images with batch norm."""
    random = np.random.default_rng(0)
    columns = fruit(130)
    columns["note"] = [" ".join(random.choice(list("abcdefg"), random.integers(1, 9))) for _ in range(130)]
    columns["photo"] = random.integers(256, size=(130, 12, 12, 3), dtype=np.uint8)
    np.savez("data.npz", **columns)
    cnn = {"type": "stacked_cnn", "out_channels": 4, "conv_norm": "batch", "fc_dropout": 0.2}
    inputs = {
        "size": "number",
        "note": {"type": "text", "encoder": {"type": "rnn", "embedding_size": 8, "state_size": 8}},
        "photo": {"type": "image", "encoder": cnn, "augmentation": True},
    }
    trainer = SIX_SHARDS | {"batch_size": 30, "eval_batch_size": 5, "schedule_epochs": 3} | trainer
    return ["data.npz", "-c", write_config(inputs, {"ripe": "binary", "price": "number"}, trainer=trainer)]


def test_a_run_moved_from_four_workers_to_three_to_one_equals_one_that_stayed(mpi):
    plateau = {"reduce_on_plateau": 2, "reduce_on_plateau_patience": 0, "reduce_eval_split": "validation"}
    arguments = mixed_task(learning_rate_scheduler=plateau)  # its last batch is one row
    train(*arguments, "-o", "alone")
    first = mpi.train(4, *arguments, "--set", "trainer.epochs=1", "--json")
    assert sum(worker["rows"] for worker in json.loads(first.stdout)["workers"]) == 91
    assert first.stderr.count("Training ") == 1
    assert resumed_step(mpi.train(3, *arguments, "--set", "trainer.epochs=2", "--resume")) == 4
    train(*arguments, "--resume")
    assert outcome() == outcome("alone")


def test_pretrained_encoders_and_the_mistakes_are_those_of_one_worker(one_mpi):
    checkpoints.bert()
    encoder = {"type": "bert", "pretrained_model_name_or_path": "base"}
    inputs = {
        name: {"type": "text", "encoder": encoder | {"trainable": name == "tuned"}}
        for name in ("tuned", "frozen")
    }
    random = np.random.default_rng(0)
    columns = {
        name: [" ".join(random.choice(checkpoints.WORDS, 1 + row % 7)) for row in range(40)]
        for name in inputs
    }
    config = write_config(inputs, {"y": "category"}, trainer=SIX_SHARDS | {"eval_batch_size": 2})
    arguments = [write_table("data.csv", columns | {"y": list("abcd") * 10}), "-c", config]
    one_mpi.train(3, *arguments)
    train(*arguments, "-o", "alone")
    assert outcome() == outcome("alone")
    assert Path("run/mistakes.json").read_text() == Path("alone/mistakes.json").read_text()
    assert re.search(r"^workers .* 3$", etude("compare", "alone", "run").stdout, re.MULTILINE)


@pytest.mark.parametrize(("rows", "workers"), [(10, 3), (2, 4)])
def test_each_row_counts_once_even_if_some_workers_have_none(mpi, rows, workers):
    config = write_config(
        {"size": "number"}, {"price": "number"}, trainer=SIX_SHARDS | {"eval_batch_size": 1}
    )
    arguments = [write_table("data.csv", fruit(rows)), "-c", config]
    arguments += ["--set", "preprocessing.split.probabilities=[1, 0, 0]"]
    train(*arguments, "-o", "alone")
    summary = json.loads(mpi.train(workers, *arguments, "--json").stdout)
    assert sum(worker["rows"] for worker in summary["workers"]) == 3 * rows
    assert summary["metrics"]["training"]["price"]["rows"] == rows
    assert outcome() == outcome("alone")


def test_masks_count_over_all_workers(one_mpi):
    random = np.random.default_rng(0)
    images = random.integers(256, size=(20, 8, 8, 3), dtype=np.uint8)
    np.savez("data.npz", image=images, mask=random.choice(np.array([0, 1, 255], np.uint8), (20, 8, 8)))
    small = {"type": "unet", "stack_depth": 1, "out_channels": 2}
    trainer = SIX_SHARDS | {"batch_size": 12, "eval_batch_size": 1, "epochs": 1}
    config = write_config({"image": {"type": "image", "encoder": small}}, {"mask": "image"}, (), trainer)
    train("data.npz", "-c", config, "-o", "alone")
    one_mpi.train(3, "data.npz", "-c", config)
    assert outcome() == outcome("alone")


def test_by_default_workers_change_only_rounding_and_a_lone_run_spreads_when_resumed(one_mpi):
    arguments = fruit_task(rows=300)
    train(*arguments, "-o", "alone", "--threads", 1)
    one_mpi.train(4, *arguments)
    assert len(each_step("combined/step_loss")) > 20
    np.testing.assert_allclose(
        each_step("combined/step_loss"), each_step("combined/step_loss", "alone"), rtol=1e-4
    )

    done = one_mpi.train(2, *arguments, "-o", "alone", "--resume", "--set", "trainer.epochs=4", "--json")
    assert "trainer.shards changes from 1 to 2" in done.stderr
    assert [worker["rows"] for worker in json.loads(done.stdout)["workers"]] == [112, 98]


def test_horovods_recipe_is_resolved_into_the_config(one_mpi):
    recipe = {"batch_size": "auto", "batch_size_per_worker": 10, "learning_rate_scaling": "linear"}
    arguments = fruit_task(rows=200, learning_rate_scheduler={"warmup_evaluations": 2}, **recipe)
    one_mpi.train(3, *arguments)
    assert yaml.safe_load(Path("run/config.yaml").read_text())["trainer"]["batch_size"] == 30
    target, workers, epochs, steps = 0.03, 3, 2, 5
    rising = [
        target / workers * (1 + (epoch + (batch + 1) / steps) * (workers - 1) / epochs)
        for epoch in range(epochs)
        for batch in range(steps)
    ]
    np.testing.assert_allclose(each_step("trainer/learning_rate"), rising + [target] * steps, rtol=1e-6)
    train("data.csv", "-c", "run/config.yaml", "-o", "alone")
    assert outcome() == outcome("alone")


def test_the_recipes_keys_must_agree():
    assert "set one of the two" in refused("train", *fruit_task(batch_size_per_worker=10))
    assert "it needs batch_size_per_worker" in refused("train", *fruit_task(worker_scale=4))
    train(*fruit_task(learning_rate_scaling="sqrt", worker_scale=4))
    np.testing.assert_allclose(each_step("trainer/learning_rate"), 0.02, rtol=1e-6)
    train(*fruit_task(batch_size="auto", batch_size_per_worker=10), "--overwrite")
    resumed = etude("train", "data.csv", "--resume", "--set", "trainer.batch_size=8", status=2)
    assert "set one of the two" in resumed.stderr


def test_a_worker_with_other_data_is_refused_once_and_by_rank(mpi):
    _, *config = fruit_task()
    write_table("other.csv", fruit(seed=1))
    first, second = (["-n", 1, BINARY, "train", data, *config] for data in ("data.csv", "other.csv"))
    done = mpi.launch(*first, ":", *second, status=2)
    assert done.stderr.count("etude: ") == 1
    assert "worker 1 on " in done.stderr
    assert "the coordinator's data (training differs)" in done.stderr
    assert not Path("run").exists()


def test_a_worker_in_another_precision_is_refused(one_mpi):
    command = [BINARY, "train", *fruit_task(use_mixed_precision=True)]
    done = one_mpi.launch(
        "-n", 1, *command, ":", "-n", 1, "env", "ETUDE_BFLOAT16=simulate", *command, status=2
    )
    assert "in simulated_bfloat16 and the coordinator's" in done.stderr


def test_a_lone_shard_with_idle_threads_keeps_its_bits_in_mixed_precision(one_mpi):
    random = np.random.default_rng(0)
    np.savez(
        "data.npz", image=random.integers(256, size=(100, 28, 28, 1), dtype=np.uint8), y=np.arange(100) % 3
    )
    cnn = {"type": "stacked_cnn", "num_conv_layers": 2, "out_channels": 32, "kernel_size": 5}
    trainer = {"shards": 2, "threads": 1, "batch_size": 35, "epochs": 1, "use_mixed_precision": True}
    config = write_config({"image": {"type": "image", "encoder": cnn}}, {"y": "category"}, (), trainer)
    arguments = ["data.npz", "-c", config, "--threads", 2]
    train(*arguments, "-o", "alone")
    train(*arguments, "--debug", "-o", "checked")
    one_mpi.train(2, *arguments)
    assert weights() == weights("alone") == weights("checked")


@pytest.mark.parametrize("wrong", ["--resum", "--threads=0"], ids=["of_the_command", "of_the_library"])
def test_a_wrong_option_is_refused_once(one_mpi, wrong):
    assert one_mpi.train(2, "data.csv", wrong, status=2).stderr.count("etude: ") == 1


def test_a_pipe_is_refused_rather_than_awaited(one_mpi):
    assert "standard input can be read only once" in one_mpi.train(2, "-", "--target", "y", status=2).stderr
    os.mkfifo("pipe")
    assert "needs a file, not pipe" in refused("train", *fruit_task(), "--test", "pipe", "--k-fold", 2)


def test_a_worker_that_waits_for_the_caches_lock_ends_when_another_fails(one_mpi):
    arguments = fruit_task()
    etude("init", "data.csv", "--target", "ripe")
    (store,) = Path("cache").rglob("*.table")
    store.unlink()
    with store.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        second = ["-n", 1, BINARY, "train", "absent.csv", *arguments[1:]]
        done = one_mpi.launch("-n", 1, BINARY, "train", *arguments, ":", *second, status=2)
    assert "absent.csv" in done.stderr
    assert not store.exists()


def test_a_signal_to_one_worker_saves_the_run(mpi):
    job, processes = mpi.start_training(2, *fruit_task(seconds_per_checkpoint=0.01), *ENDLESS)
    os.kill(processes[1], signal.SIGTERM)
    steps = int(re.search(r"interrupted after step (\d+)", ending_of(job))[1])
    assert resumed_step(etude("train", "data.csv", "--resume", "--time-limit", "0.001s")) == steps


@pytest.mark.parametrize("mishap", ["killed", "frozen", "launcher killed"])
def test_a_lost_worker_ends_the_job_with_a_whole_checkpoint(mpi, mishap):
    arguments = [*fruit_task(seconds_per_checkpoint=0.01), *ENDLESS]
    job, processes = mpi.start_training(3, *arguments, timeout=3 if mishap == "frozen" else PATIENCE)
    victim = job.pid if mishap == "launcher killed" else processes[1]
    os.kill(victim, signal.SIGSTOP if mishap == "frozen" else signal.SIGKILL)
    printed = ending_of(job)
    if mishap == "frozen":
        assert f"etude: worker 1 on {os.uname().nodename} has not answered for 3 s" in printed
    if mishap == "killed":
        assert "rank 1 " in printed or f"RUNNING AT {os.uname().nodename}" in printed  # the launchers' words
    assert resumed_step(etude("train", *arguments, "--resume", "--time-limit", "0.001s")) > 0


def test_a_job_is_aborted_only_once_its_error_has_been_read(mpich):
    job, processes = mpich.start_training(2, *fruit_task(seconds_per_checkpoint=0.01), *ENDLESS, timeout=3)
    speaker, said = Path("/proc", str(processes[0])), b""
    reader = int(re.search(r"PPid:\s+(\d+)", (speaker / "status").read_text())[1])
    with (speaker / "fd/2").open("rb", buffering=0) as errors:
        os.kill(reader, signal.SIGSTOP)
        try:
            os.kill(processes[1], signal.SIGSTOP)
            while b"has not answered" not in said:
                assert select.select([errors], [], [], PATIENCE) == ([errors], [], [])
                time.sleep(0.2)  # in which a hasty worker would abort, and MPICH would say so
                said += errors.read(4096) or pytest.fail(f"the worker ended after {said}")
        finally:
            os.kill(reader, signal.SIGCONT)
    assert b"MPI_Abort" not in said
    ending_of(job)


def test_a_worker_that_never_starts_ends_the_job(mpi):
    job = mpi.start("-n", 1, BINARY, "train", *fruit_task(), ":", "-n", 1, "sleep", 100, timeout=0.5)
    assert "not every worker has started" in ending_of(job)


def trials_of(study):
    trials = json.loads(etude("trials", study, "--json").stdout)
    return {trial["id"]: [trial[key] for key in ("status", "params", "score", "epochs")] for trial in trials}


def test_a_study_has_the_same_table_on_four_workers(mpi):
    arguments = ["tune", write_table("data.csv", fruit(100)), "--target", "ripe", "--trials", 6]
    arguments += ["--set", "trainer.epochs=3"]
    etude(*arguments, "-o", "alone")
    done = mpi.launch("-n", 4, BINARY, *arguments, "--json")
    assert json.loads(done.stdout)["status"] == "completed"
    assert trials_of("study") == trials_of("alone")
    assert weights("study/best") == weights("alone/best")


@pytest.mark.parametrize(
    ("difference", "reason"),
    [(["-C", "elsewhere"], "does not see the study"), (["ETUDE_ISA=portable"], "round differently")],
)
def test_a_study_refuses_a_worker_whose_trials_would_differ_or_be_lost(one_mpi, difference, reason):
    if reason == "round differently" and train(*fruit_task())["engine"]["isa"] == "portable":
        pytest.skip("this processor has one instruction set")
    Path("elsewhere").mkdir()
    tune = [BINARY, "tune", write_table("data.csv", fruit(100)), "--target", "ripe", "--trials", 2]
    done = one_mpi.launch("-n", 1, *tune, ":", "-n", 1, "env", *difference, *tune, status=2)
    assert "worker 1 on " in done.stderr
    assert reason in done.stderr


@pytest.mark.parametrize(
    ("parameters", "trainer", "status"),
    [
        (RATE, {}, 0),
        (RATE, {"use_mixed_precision": True}, 2),
        ({"trainer.use_mixed_precision": {"space": "choice", "categories": [False, True]}}, {}, 2),
    ],
    ids=["unused", "by_the_config", "by_a_parameter"],
)
def test_a_study_compares_precisions_if_a_trial_may_mix_them(one_mpi, parameters, trainer, status):
    tune = [
        BINARY,
        "tune",
        *fruit_study(parameters, rows=100, trainer={"epochs": 1} | trainer),
        "--trials",
        2,
    ]
    done = one_mpi.launch(
        "-n", 1, *tune, ":", "-n", 1, "env", "ETUDE_BFLOAT16=simulate", *tune, status=status
    )
    assert ("in simulated_bfloat16 and the coordinator's" in done.stderr) == (status == 2)


TRIAL = """
rank=$OMPI_COMM_WORLD_RANK
[ -z "$OMPI_COMM_WORLD_SIZE" ] || exit 1
touch "rank$rank"
if [ "$rank" = 1 ] && mkdir crashed; then kill -KILL $PPID; fi
until [ -e rank0 ] && [ -e rank1 ] && [ -e rank2 ]; do sleep 0.01; done
echo "loss=$1"
"""


def test_every_worker_runs_trials_and_a_crash_is_only_the_trials(one_mpi):
    space = {"x": {"space": "uniform", "lower": 0, "upper": 1}}
    Path("search.yaml").write_text(yaml.safe_dump({"hyperopt": {"parameters": space}}))
    Path("trial.sh").write_text(TRIAL)
    one_mpi.launch("-n", 3, BINARY, "tune", "-c", "search.yaml", "--trials", 6, "--", "sh", "trial.sh", "{x}")
    assert Path("crashed").exists()
    assert sum(status == "completed" for status, *_ in trials_of("study").values()) >= 5


SCRIPT = """
import ctypes, json, os, sys, time
etude = ctypes.CDLL(sys.argv[1])
etude.etude_context_new.restype = ctypes.c_void_p
etude.etude_result.restype = ctypes.c_char_p
context = ctypes.c_void_p(etude.etude_context_new())
for output in ("first", "run"):
    options = {"data": "data.csv", "config": "config.yaml", "output": output}
    assert etude.etude_train(context, json.dumps(options).encode()) == 0
os.write(1, b"%d %d\\n" % (etude.etude_follows(context), json.loads(etude.etude_result(context))["steps"]))
"""


def test_a_python_program_trains_twice_under_a_launcher(mpi):
    train(*fruit_task(**SIX_SHARDS), "-o", "alone")
    done = mpi.launch("-n", 2, sys.executable, "-c", SCRIPT, LIBRARY)
    assert sorted(done.stdout.splitlines()) == ["0 27", "1 27"]
    assert outcome() == outcome("alone")


def test_without_the_module_a_launcher_is_refused():
    shutil.copy(BINARY, "etude")
    command = ["./etude", "train", *fruit_task()]
    for variable in ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE"):
        done = subprocess.run(command, env=os.environ | {variable: "2"}, capture_output=True, text=True)
        assert done.returncode == 2
        assert "MPI is not in this build" in done.stderr
    assert not Path("run").exists()
    assert "only train and tune" in refused("plan", *command[2:], env=os.environ | {"PMI_SIZE": "2"})
    etude(*command[1:], env=os.environ | {"PMI_SIZE": "1"})


def test_a_plan_says_when_more_workers_would_not_help():
    def plan(*options):
        return etude("plan", *fruit_task(), "--set", "combiner.fc_layers=[{output_size: 4096}]", *options)

    slow = json.loads(plan("--workers", 6, "--latency", "5ms", "--bandwidth", "8Mbit", "--json").stdout)[
        "scaling"
    ]
    assert (slow["latency"], slow["bandwidth"], slow["useful_workers"]) == (0.005, 1e6, 1)
    assert [estimate["workers"] for estimate in slow["estimates"]] == [1, 2, 4, 6]
    gradient = 4 * train(*fruit_task(), "--set", "combiner.fc_layers=[{output_size: 4096}]")["parameters"]
    assert slow["estimates"][1]["seconds"]["communication"] == pytest.approx(
        gradient / 1e6 + 4 * 0.005, rel=0.1
    )
    assert "More workers than 1 would not help" in plan("--workers", 2, "--latency", "1s").stdout
    assert "not a rate" in etude("plan", *fruit_task(), "--workers", 2, "--bandwidth", "5x", status=2).stderr
