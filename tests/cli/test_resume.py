"""A run that was stopped in any way goes on to the bits of one that never was."""

import contextlib
import ctypes
import ctypes.util
import json
import os
import re
import resource
import shutil
import signal
import struct
from pathlib import Path

import pytest

from kills import kill_and_resume
from support import (
    PATIENCE,
    each_step,
    etude,
    evaluate,
    fruit,
    fruit_task,
    history,
    outcome,
    resumed_step,
    slope_task,
    snapshot,
    start,
    train,
    wait_until,
    write_table,
)

CHECKPOINT = Path("run/checkpoints/latest.ckpt")
ENDLESS = 10_000_000  # epochs


@contextlib.contextmanager
def running(*arguments):
    """A run that has made an evaluation."""
    with start("train", *arguments, "--json") as process:
        try:
            wait_until(lambda: Path("run/metrics.jsonl").exists() and history(), process)
            yield process
        finally:
            process.kill()


def assert_goes_on_as_if_unbroken(task, step):
    """`task` has a constant rate, so where it was to end makes no difference."""
    longer = [*task, "--set", f"trainer.train_steps={step + 20}"]
    assert resumed_step(etude("train", *longer, "--resume")) == step
    train(*longer, "-o", "unbroken")
    assert outcome() == outcome("unbroken")


@pytest.mark.large
def test_a_state_too_large_to_copy_resumes():
    task = [*fruit_task(100), "--set", "combiner.fc_layers=[{output_size: 1500}, {output_size: 1500}]"]
    train(*task, "--set", "trainer.train_steps=2")
    assert CHECKPOINT.stat().st_size > 32 << 20
    assert_goes_on_as_if_unbroken(task, 2)


@pytest.mark.parametrize(("runs", "steps_per_checkpoint"), [(8, 5), (3, 1)])
def test_killed_runs_end_as_the_unbroken_one(runs, steps_per_checkpoint):
    assert kill_and_resume(runs, steps_per_checkpoint)["mid_epoch"] > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_very_step_at_which_it_stops(number):
    task = fruit_task(epochs=ENDLESS)
    with running(*task) as process:
        process.send_signal(number)
        summary = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert process.returncode == 128 + number
    assert_goes_on_as_if_unbroken(task, summary["steps"])


def test_sigusr1_saves_and_goes_on():
    task = fruit_task(epochs=ENDLESS, seconds_per_checkpoint=0)
    with running(*task) as process:
        assert not CHECKPOINT.exists()
        process.send_signal(signal.SIGUSR1)
        wait_until(CHECKPOINT.exists, process)
        seen = len(history())
        wait_until(lambda: len(history()) > seen, process)
        process.kill()
        step = int(re.search(r"checkpoint after step (\d+)", process.stderr.read())[1])
    assert_goes_on_as_if_unbroken(task, step)


def test_checkpoints_follow_the_clock_and_change_no_result():
    task = fruit_task(epochs=ENDLESS)
    with running(*task, "--set", "trainer.seconds_per_checkpoint=0.002") as process:
        wait_until(CHECKPOINT.exists, process)
    longer = [*task, "--set", f"trainer.epochs={len(history()) + 3}"]
    assert resumed_step(etude("train", *longer, "--resume")) > 0
    train(*longer, "-o", "unbroken")
    assert outcome() == outcome("unbroken")


@pytest.mark.parametrize("limit", ["0.0001", "0.05s", "0.001m"])
def test_a_time_limit_is_a_success_that_can_be_resumed(limit):
    task = fruit_task(epochs=ENDLESS)
    summary = train(*task, "--time-limit", limit)
    assert summary["status"] == "time_limit"
    assert summary["seconds"]["total"] >= {"0.0001": 0.0001, "0.05s": 0.05, "0.001m": 0.06}[limit]
    assert evaluate("run", "data.csv", "--split", "test")["ripe"] == pytest.approx(
        summary["metrics"]["test"]["ripe"], rel=1e-5
    )
    assert_goes_on_as_if_unbroken(task, summary["steps"])


def test_a_time_limit_that_is_not_reached_changes_nothing():
    train(*fruit_task(), "--time-limit", "2h")
    train(*fruit_task(), "-o", "unlimited")
    assert outcome() == outcome("unlimited")


@pytest.mark.parametrize("flag", ["--resume", "--overwrite"])
def test_two_processes_cannot_write_one_run(flag):
    task = fruit_task(epochs=ENDLESS)
    with running(*task) as process:
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        before = snapshot("run")
        assert "another process" in etude("train", *task, flag, status=2).stderr
        assert snapshot("run") == before


def test_a_finished_run_gives_its_result_again():
    train(*fruit_task(), "--resume")
    expected = outcome()
    shutil.rmtree("run/model")
    Path("run/metrics.jsonl").unlink()
    assert resumed_step(etude("train", *fruit_task(), "--model_resume_path", "run")) == 27
    assert outcome() == expected


@pytest.mark.parametrize("model", ["default", "concat"])
def test_added_epochs_keep_the_schedule(model):
    task = fruit_task(learning_rate_scheduler={"decay": "polynomial", "polynomial_end_lr": 0.1})
    if model == "default":
        task = ["data.csv", "--target", "price"]
    steps = train(*task, "--set", "trainer.epochs=3")["steps"]
    train(*task, "--set", "trainer.epochs=5", "--resume")
    train(*task, "--set", "trainer.epochs=5", "--set", "trainer.schedule_epochs=3", "-o", "unbroken")
    assert outcome() == outcome("unbroken")
    assert len(set(each_step("trainer/learning_rate")[steps - 1 :])) == 1
    train("data.csv", "-c", "run/config.yaml", "-o", "replayed")
    assert outcome() == outcome("replayed")


def test_a_run_that_stopped_early_goes_on_with_more_patience():
    assert train(*slope_task(epochs=20, early_stop=2))["epochs"] == 5
    assert train(*slope_task(epochs=20, early_stop=2), "--resume")["epochs"] == 5
    assert train(*slope_task(epochs=20, early_stop=4), "--resume")["epochs"] == 7


def test_a_long_history_survives_a_resume_and_does_not_swell_the_checkpoint():
    task, path = slope_task(learning_rate=0.0001), Path("run/metrics.jsonl")
    train(*task, "--set", "trainer.epochs=1500", "-o", "unbroken")
    whole = Path("unbroken/metrics.jsonl").read_text()
    assert len(whole) > 400_000
    assert Path("unbroken/checkpoints/latest.ckpt").stat().st_size < 100_000
    train(*task, "--set", "trainer.epochs=700")
    with path.open("a") as file:
        file.write('{"written": "after the checkpoint"}\n{"torn')
    train(*task, "--set", "trainer.epochs=1000", "--resume")
    assert path.read_text().splitlines() == whole.splitlines()[:1000]
    path.write_text(whole[: whole.index("\n") + 20])
    train(*task, "--set", "trainer.epochs=1500", "--resume")
    first, *latest = path.read_text().splitlines()
    assert len(latest) > 500
    assert [first, *latest] == whole.splitlines()[:1] + whole.splitlines()[-len(latest) :]


def test_a_removed_history_is_restored_once_however_often_a_checkpoint_is_resumed():
    task, path = slope_task(learning_rate=0.0001), Path("run/metrics.jsonl")
    train(*task, "--set", "trainer.epochs=700")
    saved = CHECKPOINT.read_bytes()
    path.unlink()
    train(*task, "--set", "trainer.epochs=1400", "--resume")
    restored = path.read_text()
    CHECKPOINT.write_bytes(saved)
    train(*task, "--set", "trainer.epochs=1400", "--resume")
    assert path.read_text().splitlines() == restored.splitlines()


def test_a_new_rate_and_batch_size_apply_from_the_resumed_step():
    train(*fruit_task(epochs=1, learning_rate=0.25))
    train(*fruit_task(epochs=2, learning_rate=0.125, batch_size=70), "--resume")
    assert each_step("trainer/learning_rate") == [0.25] * 9 + [0.125] * 4
    assert each_step("trainer/batch_size")[8:] == [32, 70, 70, 70, 70]


def test_other_threads_change_no_bit_in_float32_and_need_no_notice():
    task = fruit_task(batch_size=256, shards=1, threads=2, schedule_epochs=3)
    train(*task, "-o", "unbroken")
    train(*task, "--set", "trainer.epochs=1")
    assert "differ" not in etude("train", *task, "--set", "trainer.threads=1", "--resume").stderr
    assert outcome() == outcome("unbroken")


def test_a_resume_with_other_kernels_says_so(monkeypatch):
    task = fruit_task(use_mixed_precision=True)
    monkeypatch.setenv("ETUDE_BFLOAT16", "simulate")
    isa = train(*task, "--set", "trainer.epochs=1")["engine"]["isa"]
    assert "differ" not in etude("train", *task, "--set", "trainer.epochs=2", "--resume").stderr
    monkeypatch.delenv("ETUDE_BFLOAT16")
    monkeypatch.setenv("ETUDE_ISA", "portable")
    said = etude("train", *task, "--resume").stderr
    assert f"from {isa} in simulated_bfloat16 to portable in float32, so from here the results differ" in said
    assert "ETUDE_ISA allows no bfloat16 instructions" in said


def test_the_threads_of_the_first_start_are_kept():
    task = [
        write_table("data.csv", fruit()),
        "--target",
        "price",
        "--set",
        "trainer={schedule_epochs: 2, batch_size: 256}",
    ]
    assert (
        train(*task, "--set", "trainer.epochs=2", "--threads", 2, "-o", "unbroken")["engine"]["threads"] == 2
    )
    train(*task, "--set", "trainer.epochs=1", "--threads", 2)
    train(*task, "--set", "trainer.epochs=2", "--threads", 1, "--resume")
    assert outcome() == outcome("unbroken")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("seed=7", ["seed", "42", "7"]),
        ("combiner.dropout=0.25", ["combiner.dropout", "0.25"]),
        ("combiner.fc_layers=[{output_size: 17}]", ["output_size", "16", "17"]),
        ("trainer.optimizer.type=sgd", ["trainer.optimizer", "adam", "sgd"]),
    ],
)
def test_another_config_is_refused_with_the_difference(change, named):
    train(*fruit_task())
    before = snapshot("run")
    message = etude("train", *fruit_task(), "--set", change, "--resume", status=2).stderr
    assert all(part in message for part in named), message
    assert snapshot("run") == before


@pytest.mark.parametrize("changed", ["data.csv", "validation.csv"])
def test_other_data_is_refused_but_a_moved_file_is_not(changed):
    task = slope_task()
    train(*task)
    before = snapshot("run")
    shutil.copy(changed, "moved.csv")
    Path(changed).write_text(Path(changed).read_text().replace("-1.0,", "-2.0,", 1))
    assert changed in etude("train", *task, "--resume", status=2).stderr
    assert snapshot("run") == before
    train(*["moved.csv" if word == changed else word for word in task], "--resume")


def test_a_damaged_checkpoint_is_refused_and_never_a_reason_to_start_over():
    task = fruit_task()
    train(*task)
    whole = CHECKPOINT.read_bytes()
    places = [*range(0, 64, 8), *range(64, len(whole), len(whole) // 6), len(whole) - 1]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for damaged in [b"", whole[:20], whole[:-1], whole + b"\0", *flipped]:
        CHECKPOINT.write_bytes(damaged)
        before = snapshot("run")
        assert re.search("latest.ckpt.*damaged", etude("train", *task, "--resume", status=2).stderr)
        assert snapshot("run") == before


def test_a_checkpoint_that_leaves_a_choice_open_is_refused_despite_its_checksum():
    xxh3 = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits_withSeed
    xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64], ctypes.c_uint64
    task = fruit_task()
    train(*task)
    whole = CHECKPOINT.read_bytes()
    version, _, size = struct.unpack_from("<3Q", whole, 8)
    for key in ("batch_size", "learning_rate", "shards", "threads", "eval_batch_size"):
        identity = json.loads(whole[72 : 72 + size])
        identity["config"]["trainer"][key] = "auto"
        text = json.dumps(identity).encode()
        rest = struct.pack("<Q", len(text)) + whole[32:72] + text + whole[72 + size :]
        CHECKPOINT.write_bytes(whole[:16] + struct.pack("<Q", xxh3(rest, len(rest), version)) + rest)
        assert re.search(f"latest.ckpt.*{key}.*damaged", etude("train", *task, "--resume", status=2).stderr)


def test_a_disk_that_fills_up_leaves_the_last_checkpoint_whole():
    task = [*fruit_task(), "--set", "combiner.fc_layers=[{output_size: 500}]"]
    train(*task)
    whole = CHECKPOINT.read_bytes()

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) - 1,) * 2)

    done = etude("train", *task, "--set", "trainer.epochs=5", "--resume", status=1, preexec_fn=fill_up)
    assert "latest.ckpt: File too large" in done.stderr
    assert snapshot(CHECKPOINT.parent) == {CHECKPOINT: whole}
    assert_goes_on_as_if_unbroken(task, 27)


def test_a_disk_that_is_full_from_the_start_names_the_cache():
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    message = etude("train", *fruit_task(), status=1, preexec_fn=fill_up).stderr
    assert re.search(re.escape(os.environ["ETUDE_CACHE"]) + ".*File too large", message)
