"""The ledger of a run, and `etude profile`."""

import ctypes
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from PIL import Image

from support import LIBRARY, ROOT, etude, fruit_task, history, refused, start, train, wait_until, weights

STEP_PHASES = ["input", "forward", "backward", "update", "communication"]
EVENT_STEP, EVENT_EPOCH = 4, 16


def profile(*arguments):
    return json.loads(etude("profile", *arguments, "--json").stdout)


def stored(folder="run"):
    return json.loads(Path(folder, "profile.json").read_text())


def pictures(count):
    for number in range(count):
        Path(f"pictures/c{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(f"pictures/c{number % 2}/{number}.png")
    return ["pictures", "--target", "label", "--set", "trainer.batch_size=2", "--set", "trainer.epochs=1"]


def test_a_run_accounts_for_its_time_and_keeps_ops_and_a_timeline():
    summary = train(*fruit_task())
    *phases, total = summary["seconds"].values()
    assert sum(phases) == pytest.approx(total)
    assert (summary["warnings"], summary["callbacks"], summary["seconds"]["callbacks"]) == ([], {}, 0)
    assert etude("--version").stdout.split()[1] == summary["environment"]["etude"]
    kept = stored()
    assert (kept["kind"], kept["steps"]) == ("run", summary["steps"])
    assert {op["phase"] for op in kept["ops"]} == {"forward", "backward", "update"}
    first, *_, last = kept["timeline"]
    assert (first["step"], last["step"]) == (0, summary["steps"])
    assert sum(sum(point["seconds"].values()) for point in kept["timeline"]) == pytest.approx(last["time"])
    assert 0 < last["resident_bytes"] < 1.1 * summary["memory"]["peak_bytes"]
    train(*fruit_task(), "--resume")  # it has no step left to measure
    assert stored() == kept


def test_a_profile_gives_each_ops_arithmetic_memory_and_time():
    task = [*fruit_task(shards=1), "--set", "combiner.fc_layers=[{output_size: 16}, {output_size: 24}]"]
    result = profile(*task, "--steps", 5)
    assert sorted(path.name for path in Path("profile").iterdir()) == ["profile.json", "trace.json"]
    assert result["sampled_steps"] == stored("profile")["sampled_steps"] == 5
    assert result["config"]["trainer"]["train_steps"] is None
    ops = {op["op"]: op for op in result["ops"] if op["layer"] == "combiner.fc.1"}
    for name, phase, values in [
        ("dense", "forward", 32 * 24),
        ("dense_input_grad", "backward", 32 * 16),
        ("dense_weight_grad", "backward", 16 * 24),
    ]:
        assert (ops[name]["phase"], ops[name]["bytes"], ops[name]["calls"]) == (phase, 4 * values, 1)
        assert ops[name]["flops"] == pytest.approx(2 * 32 * 16 * 24, rel=0.05)
        assert ops[name]["gflops"] == pytest.approx(ops[name]["flops"] / ops[name]["seconds"] / 1e9)
    assert ops["dense"]["alive_bytes"] >= 4 * 32 * (16 + 24)
    (layer,) = [layer for layer in result["layers"] if layer["layer"] == "combiner.fc.1"]
    assert layer["forward"] + layer["backward"] == pytest.approx(sum(op["seconds"] for op in ops.values()))
    step = result["step"]
    assert sum(step[phase]["seconds"] for phase in STEP_PHASES) == pytest.approx(step["total"]["seconds"])


def test_the_trace_nests_ops_in_phases_and_all_output_is_bounded():
    shown = etude("profile", *fruit_task(rows=4000), "--steps", 3000).stdout
    assert "combiner.fc.0" in shown
    assert "GFLOP/s" in shown
    events = json.loads(Path("profile/trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert len(spans) == 20000
    assert {event["name"] for event in events if event["ph"] == "C"} == {
        "activation memory",
        "resident memory",
    }
    phase = None
    for span in sorted(spans[:2000], key=lambda span: (span["ts"], span["cat"] != "phase"))[:1900]:
        if span["cat"] == "phase":
            assert phase is None or span["ts"] >= phase["ts"] + phase["dur"] - 1e-4
            phase = span
        else:
            assert span["cat"] == phase["name"]
            assert span["ts"] + span["dur"] <= phase["ts"] + phase["dur"] + 1e-4


def test_the_input_is_timed_alone_and_convolutions_name_their_method():
    task = pictures(12)
    alone = profile(*task, "--input-only", "--steps", 20)
    assert (alone["kind"], alone["ops"], alone["seconds"]["evaluation"]) == ("input", [], 0)
    assert alone["step"]["input"]["seconds"] > 0
    whole = profile(*task, "--steps", 1, "-o", "whole")
    assert {op["kernel"] for op in whole["ops"] if op["op"] == "convolve"} <= {"patches", "winograd"}
    assert any(op["op"] == "convolve" for op in whole["ops"])
    assert "input alone" in refused("compare", "profile", "whole")


def test_a_profile_spares_a_run_and_stops_when_told():
    task = fruit_task()
    train(*task, "-o", "kept")
    assert "kept holds a run" in refused("profile", *task, "-o", "kept")
    train(*task, "--k-fold", 2, "-o", "folds")
    assert "folds holds a run" in refused("profile", *task, "-o", "folds")
    Path("study").mkdir()
    Path("study/study.db").touch()
    assert "study.db" in refused("profile", *task, "-o", "study")
    assert "study is a study" in refused("compare", "kept", "study")
    assert "steps" in refused("profile", *task, "--steps", 0)
    process = start("profile", *task, "--steps", 10**9)
    wait_until(Path("profile").exists, process)
    process.send_signal(signal.SIGINT)
    assert "no profile was written" in process.communicate()[1]
    assert process.returncode == 128 + signal.SIGINT
    assert not any(Path("profile").iterdir())


def slowed(path, milliseconds):
    source = ROOT / "tests/cli/delays.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", "delays.so", "-ldl"], check=True)
    library = str(Path("delays.so").resolve())
    return os.environ | {"LD_PRELOAD": library, "SLOW_PATH": path, "SLOW_MILLISECONDS": str(milliseconds)}


def assert_blamed(phase, summary):
    assert summary["seconds"][phase] > 1.2
    assert [warning["phase"] for warning in summary["warnings"]] == [phase]


@pytest.mark.large
def test_slow_files_are_charged_to_the_input():
    task = [*pictures(10), "--set", "trainer.epochs=14", "--set", "image.preprocessing.in_memory=false"]
    task += ["--set", "trainer.steps_per_checkpoint=1000"]
    done = etude("train", *task, "--threads", 1, "--json", env=slowed(".png", 30))
    assert_blamed("input", json.loads(done.stdout))
    assert "--input-only" in done.stderr


@pytest.mark.large
def test_a_slow_disk_is_charged_to_checkpoints():
    task = fruit_task(train_steps=12, steps_per_checkpoint=1)
    done = etude("train", *task, "--threads", 1, "--json", env=slowed("latest.ckpt", 150))
    assert_blamed("checkpoints", json.loads(done.stdout))
    assert "trainer.steps_per_checkpoint" in done.stderr


@pytest.mark.large
def test_a_slow_callback_is_named_and_changes_no_result():
    def sleep(_user, _event, description):
        time.sleep(1 if json.loads(description)["epoch"] == 5 else 0.1)
        return 0

    data, _, config = task = fruit_task(epochs=10)
    library = ctypes.CDLL(str(LIBRARY))
    library.etude_context_new.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.etude_context_new())
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_char_p)
    quick, slow = signature(lambda *_: 0), signature(sleep)
    assert library.etude_add_callback(context, None, EVENT_STEP, quick, None) == 2
    assert library.etude_add_callback(context, b"quick", EVENT_STEP, quick, None) == 0
    assert library.etude_add_callback(context, b"upload", EVENT_EPOCH, slow, None) == 0
    assert (
        library.etude_train(context, json.dumps({"data": data, "config": config, "threads": 1}).encode()) == 0
    )
    library.etude_context_free(context)

    summary = json.loads(Path("run/summary.json").read_text())
    assert_blamed("callbacks", summary)
    assert summary["warnings"][0]["callback"] == "upload"
    assert sum(summary["callbacks"].values()) == pytest.approx(summary["seconds"]["callbacks"])
    assert (5, "callbacks") in [(epoch["epoch"], epoch["cause"]) for epoch in summary["slow_epochs"]]
    train(*task, "--threads", 1, "-o", "plain")
    assert (weights(), history()) == (weights("plain"), history("plain"))


@pytest.mark.large
@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="this kernel keeps no waiting times")
def test_time_lost_to_a_rival_is_told_and_blames_no_phase():
    def pin():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    with subprocess.Popen(["sh", "-c", "while :; do :; done"], preexec_fn=pin) as rival:
        try:
            task = fruit_task(rows=4000, epochs=10**6, batch_size=512)
            done = etude("train", *task, "--threads", 1, "--time-limit", "1s", "--json", preexec_fn=pin)
        finally:
            rival.kill()
    summary = json.loads(done.stdout)
    assert 0.1 < summary["lost_seconds"] < summary["seconds"]["total"]
    assert summary["warnings"] == []
