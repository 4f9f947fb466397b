"""Studies of networks, as they run: promotion, failures, resuming, limits and what is delivered."""

import contextlib
import ctypes
import itertools
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

import checkpoints
from studies import (
    HYPERBAND,
    RATE,
    WIDTH,
    assert_all_end,
    children,
    fruit_study,
    grid,
    is_alive,
    kill_and_resume,
    outcome,
    section,
    table,
    trials,
    tune,
)
from support import (
    BINARY,
    LIBRARY,
    ROOT,
    etude,
    evaluate,
    fruit,
    history,
    points,
    refused,
    slope_task,
    start,
    train,
    wait_until,
    weights,
    write_table,
)

ENDLESS = {"epochs": 10**6}


def best_config():
    return yaml.safe_load(Path("study/best/config.yaml").read_text())


def by_id():
    return sorted(trials(), key=lambda trial: trial["id"])


def validation_losses(run):
    return [entry["metrics"]["validation"]["combined"]["loss"] for entry in history(run)]


def has_scored(trial=1):
    path = Path(f"study/trials/{trial}/metrics.jsonl")
    return path.exists() and path.read_bytes().count(b"\n") > 1


def with_search(arguments, search):
    return [*arguments, "--set", f"hyperopt={json.dumps(search)}"]


def test_a_promoted_trial_equals_a_run_of_its_own():
    write_table("data.csv", fruit())
    arguments = with_search(["data.csv", "--target", "price"], section(RATE, HYPERBAND))
    summary = tune(*arguments, "--trials", 9)
    winner = trials()[0]
    assert sorted(trial["epochs"] for trial in trials()) == [1] * 6 + [3] * 2 + [9]
    assert winner["epochs"] == 9
    alone = train("data.csv", "-c", "study/best/config.yaml")
    assert weights("study/best") == weights()
    assert Path(f"study/trials/{winner['id']}/config.yaml").read_text() == Path("run/config.yaml").read_text()
    assert history(f"study/trials/{winner['id']}") == history("study/best") == history()
    assert points(f"study/trials/{winner['id']}") == points("study/best") == points()
    assert summary["metrics"] == alone["metrics"]
    assert winner["score"] == pytest.approx(min(validation_losses("run")), rel=1e-12)
    assert winner["parameters"] == alone["parameters"]
    assert all(winner[key] > 0 for key in ("flops", "epoch_seconds", "expected_epoch_seconds", "peak_bytes"))
    assert 0 <= winner["lost_share"] <= 1
    assert [path.parent.name for path in Path("study/trials").rglob("*.ckpt")] == [str(winner["id"])]
    # Every rung sees the same rate, so an early one says something about a late one.
    assert {entry["learning_rate"] for entry in history()} == {winner["params"]["trainer.learning_rate"]}
    assert best_config()["trainer"]["weight_averaging"] > 0


def test_the_best_epoch_wins_and_is_delivered():
    """The fast trial passes the validation rows' slope at epoch 3. The slow one is the better at the end."""
    summary = tune(*with_search(slope_task(epochs=6), section(grid(trainer__learning_rate=[0.05, 0.1]))))
    fast, slow = (validation_losses(f"study/trials/{trial['id']}") for trial in trials())
    assert min(fast) < slow[-1] < fast[-1]
    assert trials()[0]["best_epoch"] == 3
    assert summary["metrics"]["validation"]["combined"]["loss"] == pytest.approx(min(fast), rel=1e-9)
    assert evaluate("study/best", "validation.csv")["combined"]["loss"] == pytest.approx(min(fast), abs=1e-4)


def test_the_closing_evaluation_counts_for_a_trial():
    trainer = {"epochs": 2, "steps_per_checkpoint": 1000}
    summary = tune(*fruit_study(RATE, trainer=trainer), "--trials", 1)
    assert trials()[0]["score"] == pytest.approx(
        summary["metrics"]["validation"]["combined"]["loss"], rel=1e-9
    )
    tune(*fruit_study(RATE, HYPERBAND | {"max_t": 3}, trainer={"steps_per_checkpoint": 1000}), "--overwrite")
    assert "lower trainer.steps_per_checkpoint" in trials()[-1]["reason"]


def test_neither_jobs_nor_test_labels_change_a_study():
    arguments = [
        *fruit_study(RATE | WIDTH, HYPERBAND, {"type": "tpe", "n_initial_points": 4}),
        "--trials",
        14,
    ]
    rows = fruit(100, seed=1)
    write_table("test.csv", rows)
    write_table("scrambled.csv", rows | {"price": rows["price"][::-1]})
    first = tune(*arguments, "--test", "test.csv", "--jobs", 1, "-o", "one")
    with start("tune", *arguments, "--test", "scrambled.csv", "--jobs", 4, "--json") as process:
        wait_until(Path("study/trials").exists, process)
        with contextlib.suppress(OSError, IndexError):  # the study may be over already
            os.setpriority(os.PRIO_PROCESS, children(process.pid)[0], 19)
        second = json.loads(process.communicate()[0])
    assert outcome("one") == outcome()
    assert first["metrics"]["test"] != second["metrics"]["test"]


def test_trials_that_change_the_preprocessing_get_their_own_data():
    space = grid(
        size__preprocessing__normalization=["zscore", "minmax"], seed=[1, 2], trainer__batch_size=[16, 32]
    )
    arguments = fruit_study(space)
    tune(*arguments, "--jobs", 1)
    assert len({trial["score"] for trial in trials()}) == 8
    for trial in by_id()[1::2]:
        settings = [word for key, value in trial["params"].items() for word in ("--set", f"{key}={value}")]
        done = etude("train", *arguments, *settings, "--threads", 1, "--overwrite")
        assert "`etude tune`" in done.stderr
        assert trial["score"] == pytest.approx(min(validation_losses("run")), rel=1e-12)


def test_a_conditional_winner_has_only_its_own_parameters():
    space = {
        "trainer.optimizer.type": {"space": "grid_search", "values": ["adam", "sgd"]},
        "trainer.optimizer.momentum": {
            "space": "choice",
            "categories": [0.1],
            "when": {"trainer.optimizer.type": "sgd"},
        },
    }
    tune(*fruit_study(space))
    assert [len(trial["params"]) for trial in trials()] == [1, 2]
    assert "momentum" not in best_config()["trainer"]["optimizer"]


def test_failures_come_last_with_their_reasons():
    descent = {"optimizer": {"type": "sgd"}}
    tune(*fruit_study(grid(trainer__learning_rate=[1e9, 0.001, 1e12, 0.03]), trainer=descent))
    assert [trial["status"] for trial in trials()] == ["completed"] * 2 + ["failed"] * 2
    assert all("diverged at step" in trial["reason"] and trial["score"] is None for trial in trials()[2:])
    done = etude(
        "tune",
        *fruit_study(grid(trainer__learning_rate=[1e9, 1e12]), trainer=descent),
        "--overwrite",
        status=1,
    )
    assert "every trial failed" in done.stderr
    assert "diverged" in done.stderr
    assert not Path("study/best").exists()
    assert done.stdout == ""


@pytest.mark.parametrize(("key", "limit"), [("max_parameters", 1000), ("max_prediction_us", 5)])
def test_a_limit_rules_a_trial_out_before_it_runs(key, limit):
    tune(*fruit_study(grid(combiner__fc_layers__0__output_size=[4, 100_000]), executor={key: limit}))
    small, large = trials()
    assert (small["status"], large["status"], large["epochs"]) == ("completed", "failed", 0)
    assert key in large["reason"]
    assert large["parameters"] > 100_000
    assert not Path(f"study/trials/{large['id']}").exists()


@pytest.mark.large
def test_a_timed_study_gives_up_when_all_trials_fail():
    arguments = fruit_study(RATE, None, {"type": "random"}, {"max_parameters": 1}, rows=40)
    assert "every trial failed" in etude("tune", *arguments, "--time-limit", "1h", status=1).stderr


@pytest.mark.large
def test_trials_wait_for_memory_and_one_that_cannot_fit_fails_alone():
    widths = [[{"output_size": 1000}, {"output_size": size}] for size in (1001, 1002, 1003, 100_000)]
    arguments = fruit_study(grid(combiner__fc_layers=widths), rows=100, trainer={"epochs": 2})
    tune(*arguments, "--jobs", 4, "--memory-limit", "110M")
    *fitting, oversized = trials()
    assert [trial["status"] for trial in fitting] == ["completed"] * 3
    assert "needs" in oversized["reason"]
    assert all(trial["planned_bytes"] == pytest.approx(trial["peak_bytes"], rel=0.15) for trial in fitting)
    assert 2 * fitting[0]["planned_bytes"] > 90 << 20, "two at once would have fitted"
    spans = sorted(
        [(folder / name).stat().st_mtime_ns for name in ("logs", "metrics.jsonl")]
        for folder in Path("study/trials").iterdir()
    )
    assert all(before[1] <= after[0] for before, after in itertools.pairwise(spans))


def test_a_trial_that_needs_more_cores_than_there_are_is_refused():
    arguments = fruit_study(RATE, executor={"cpu_resources_per_trial": 3})
    assert "needs 3 cores, and 2 are available" in refused("tune", *arguments, "--threads", 2)
    done = etude("tune", *fruit_study(RATE), "--threads", 1, "--jobs", 8, "--trials", 8)
    assert "room for 1 of the 8 jobs" in done.stderr
    assert [trial["status"] for trial in trials()] == ["completed"] * 8


@pytest.mark.large
def test_kills_change_nothing():
    assert kill_and_resume(4)["kills"] >= 4


@pytest.mark.large
def test_a_crash_or_a_hang_ends_only_its_trial():
    arguments = fruit_study(grid(trainer__epochs=[10**6, 10**6 + 1, 2]), executor={"trial_timeout_s": 3})
    with start("tune", *arguments, "--jobs", 1) as process:
        seen = []

        def next_worker():
            wait_until(lambda: set(children(process.pid)) - set(seen), process)
            seen.extend(children(process.pid))
            return seen[-1]

        for _ in range(2):
            worker = next_worker()
            wait_until(has_scored, process)
            Path("study/trials/1/metrics.jsonl").unlink()
            os.kill(worker, signal.SIGKILL)
        worker = next_worker()
        wait_until(lambda: has_scored(2), process)
        os.kill(worker, signal.SIGSTOP)
        assert process.wait() == 0
    crashed, hung, sound = by_id()
    assert "crashed twice" in crashed["reason"]
    assert "signal 9" in crashed["reason"]
    assert "hung" in hung["reason"]
    assert sound["status"] == "completed"
    assert len(history("study/best")) == 2
    assert not any(map(is_alive, seen))


def test_the_winner_gets_the_whole_of_a_history_that_outgrew_its_checkpoint():
    tune(*fruit_study(RATE, trainer={"epochs": 300, "early_stop": -1}), "--trials", 1)
    whole = Path("study/trials/1/metrics.jsonl").read_text()
    assert len(whole) > 2 * 65536
    assert Path("study/best/metrics.jsonl").read_text() == whole


def test_an_interrupt_or_the_time_limit_delivers_the_best_so_far():
    arguments = [*fruit_study(RATE, trainer=ENDLESS), "--resume", "--trials", 2]
    with start("tune", *arguments, "--json", "--jobs", 2) as process:
        wait_until(has_scored, process)
        workers = children(process.pid)
        assert "another process" in refused("tune", *arguments)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate()[0])["status"] == "interrupted"
    assert process.returncode == 130
    assert_all_end(workers)
    before = by_id()
    assert {trial["status"] for trial in before} == {"waiting"}
    summary = tune(*arguments, "--time-limit", "1s")
    assert summary["status"] == "time_limit"
    assert by_id()[0]["epochs"] >= before[0]["epochs"]
    assert best_config()["trainer"]["epochs"] == trials()[0]["epochs"] == len(history("study/best"))
    assert summary["metrics"]["validation"]["combined"]["loss"] == pytest.approx(
        trials()[0]["score"], rel=1e-9
    )


@pytest.mark.parametrize("folds", [[], ["--k-fold", 2]])
def test_a_leader_without_a_checkpoint_is_trained_only_as_far_as_it_came(folds):
    decay = {"learning_rate_scheduler": {"decay": "linear"}}
    arguments = [*fruit_study(RATE, trainer=ENDLESS | decay), *folds, "--resume", "--trials", 1]
    with start("tune", *arguments) as process:
        wait_until(lambda: has_scored("1/fold_2" if folds else 1), process)
        workers = children(process.pid)
        process.kill()
    assert_all_end(workers)
    assert tune(*arguments, "--time-limit", "0.001s")["status"] == "time_limit"
    assert len(history("study/best")) == trials()[0]["epochs"]
    assert best_config()["trainer"]["schedule_epochs"] == ENDLESS["epochs"]
    assert folds or min(validation_losses("study/best")) == pytest.approx(trials()[0]["score"], rel=1e-12)


def test_a_study_can_be_moved_and_grown_but_not_changed():
    arguments = fruit_study(RATE)
    tune(*arguments, "--trials", 6, "-o", "whole")
    tune(*arguments, "--trials", 3, "-o", "first")
    shutil.move("first", "study")
    assert "--resume" in refused("tune", *arguments)
    for checkpoint in Path("study/trials").rglob("*.ckpt"):
        checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    tune(*arguments, "--trials", 3, "--resume")
    assert min(validation_losses("study/best")) == pytest.approx(trials()[0]["score"], rel=1e-12)
    tune(*arguments, "--trials", 6, "--resume")
    assert outcome() == outcome("whole")
    assert "batch_size" in refused("tune", *arguments, "--resume", "--set", "trainer.batch_size=8")
    assert "output_size" in refused("tune", *fruit_study(RATE | WIDTH), "--resume")
    assert "data" in refused("tune", *fruit_study(RATE, rows=401), "--resume")
    assert outcome() == outcome("whole")


@pytest.mark.parametrize("cached", [True, False])
def test_a_file_that_changes_never_reaches_a_trial(cached):
    arguments = [*fruit_study(grid(trainer__epochs=[10**6])), "--json"]
    with start("tune", *arguments) as process:
        wait_until(has_scored, process)
        first = Path("study/trials/1/metrics.jsonl").read_text().splitlines()[0]
        write_table("data.csv", fruit(seed=1))
        if not cached:
            shutil.rmtree("cache")
        Path("study/trials/1/metrics.jsonl").unlink()
        os.kill(*children(process.pid), signal.SIGKILL)
        if cached:
            wait_until(has_scored, process)
            process.terminate()
        complaint = process.communicate()[1]
    if cached:
        assert history("study/best")[0] == json.loads(first)
    else:
        assert (process.returncode, trials()[0]["status"]) == (1, "waiting")
        assert "data.csv has changed since the study began" in complaint


def test_folds_share_the_rows_that_are_not_for_testing():
    summary = tune(*fruit_study(RATE, HYPERBAND | {"max_t": 3}), "--k-fold", 3, "--trials", 3)
    winner = trials()[0]
    folds = [f"study/trials/{winner['id']}/fold_{number}" for number in (1, 2, 3)]
    means = np.mean([validation_losses(fold) for fold in folds], axis=0)
    assert (len(means), winner["score"]) == (3, pytest.approx(means.min(), rel=1e-12))
    rows = [history(fold)[0]["metrics"]["validation"]["price"]["rows"] for fold in folds]
    assert sum(rows) + summary["metrics"]["test"]["price"]["rows"] == 400
    assert len(history("study/best")) == 3
    assert not list(Path("study/trials").rglob("*.ckpt"))


@pytest.mark.large
def test_a_worker_does_not_grow():
    rates = {"trainer.learning_rate": {"space": "loguniform", "lower": 0.001, "upper": 1e6}}
    arguments = fruit_study(
        rates, HYPERBAND | {"max_t": 3}, {"type": "random"}, rows=60, trainer={"optimizer": {"type": "sgd"}}
    )
    with start("tune", *arguments, "--trials", 10**6, "--jobs", 1, "--quiet") as process:

        def held_at(trial):
            wait_until(Path(f"study/trials/{trial}").exists, process)
            (worker,) = children(process.pid)
            pages = int(Path(f"/proc/{worker}/statm").read_text().split()[1])
            return (
                pages,
                len(list(Path(f"/proc/{worker}/fd").iterdir())),
                len(list(Path(f"/proc/{worker}/task").iterdir())),
            )

        early, late = held_at(20), held_at(300)
        process.terminate()
        process.communicate()
    assert {"failed", "pruned", "completed"} <= {trial["status"] for trial in table()}
    assert late[0] < 1.05 * early[0]
    assert late[1] < 12
    assert late[2] == early[2]


def test_the_library_finds_its_workers():
    data, _, config = fruit_study(RATE)
    library = ctypes.CDLL(LIBRARY)
    library.etude_context_new.restype = ctypes.c_void_p
    library.etude_error.restype = ctypes.c_char_p
    context = ctypes.c_void_p(library.etude_context_new())
    options = json.dumps({"data": data, "config": config, "trials": 2})
    assert library.etude_tune(context, options.encode()) == 0, library.etude_error(context)
    library.etude_context_free(context)
    assert [trial["status"] for trial in trials()] == ["completed"] * 2
    assert not children(os.getpid())


def test_the_ensemble_of_the_built_in_space_loads_like_a_model():
    write_table("data.csv", fruit(150))
    arguments = ["data.csv", "--target", "price", "--set", "trainer.epochs=3", "--trials", 5]
    summary = tune(*arguments, "--ensemble")
    chosen = summary["ensemble"]["metrics"]["validation"]["combined"]["loss"]
    assert chosen <= trials()[0]["score"] * (1 + 1e-5)
    scored = evaluate("study/ensemble", "data.csv", "--split", "validation")
    assert scored["combined"]["loss"] == pytest.approx(chosen, rel=1e-5)
    assert not list(Path("study/trials").glob("*/model"))
    assert "pruned" in {trial["status"] for trial in trials()}
    assert len(list(Path("study/trials").rglob("*.ckpt"))) == 5
    assert tune(*arguments, "--resume")["ensemble"] == summary["ensemble"]


def test_the_built_in_space_of_a_trained_model_keeps_its_layers():
    train(
        write_table("data.csv", fruit(150)), "--target", "price", "--set", "trainer.epochs=1", "-o", "first"
    )
    tune("data.csv", "--from", "first", "--set", "trainer.epochs=2", "--trials", 4)
    assert all(trial["score"] is not None for trial in trials())
    assert "starts from" in refused("tune", "data.csv", "--from", "study/best", "--overwrite")
    assert "holds a study" in refused("train", "data.csv", "--from", "first", "-o", "study", "--overwrite")


def test_what_the_scheduler_overrules_is_refused_or_named():
    for key in ("epochs", "early_stop", "threads"):
        arguments = fruit_study(RATE | grid(**{f"trainer__{key}": [1, 2]}), HYPERBAND)
        assert f"trainer.{key} cannot be searched" in refused("tune", *arguments)
    arguments = fruit_study(
        grid(combiner__fc_layers__0__dropout=[0, 7]), HYPERBAND, trainer={"early_stop": 3}
    )
    assert "early_stop is off" in etude("tune", *arguments).stderr
    assert trials()[-1]["reason"].startswith("combiner.fc_layers")


@pytest.mark.parametrize("trainable", [False, True])
def test_a_pretrained_model_is_tuned(trainable):
    checkpoints.bert()
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(checkpoints.WORDS, 14)) for _ in range(60)]
    write_table("data.csv", {"x": texts, "y": [text < "m" for text in texts]})
    encoder = {"type": "bert", "pretrained_model_name_or_path": "base", "trainable": trainable}
    config = {
        "input_features": [{"name": "x", "type": "text", "encoder": encoder}],
        "output_features": [{"name": "y", "type": "category"}],
        "trainer": {"epochs": 3},
    }
    Path("config.yaml").write_text(yaml.safe_dump(config))
    summary = tune("data.csv", "-c", "config.yaml", "--trials", 4, "--ensemble")
    train("data.csv", "-c", "study/best/config.yaml")
    assert weights("study/best") == weights()
    assert best_config()["trainer"]["learning_rate_scheduler"]["decay"] == ("linear" if trainable else None)
    # A prediction runs the encoder, though a frozen trial never does.
    with contextlib.closing(sqlite3.connect("study/study.db")) as book:
        speeds = json.loads(book.execute("SELECT value FROM about WHERE key = 'speeds'").fetchone()[0])
    assert (
        1e-6 * trials()[0]["prediction_us"] * speeds["flops_per_second"] > 2 * 14 * 4 * checkpoints.WIDTH**2
    )
    shutil.rmtree("base")
    assert evaluate("study/ensemble", "data.csv", "--split", "test") == summary["ensemble"]["metrics"]["test"]


def test_the_command_needs_no_other_program_and_no_mpi():
    bare = {"env": {"PATH": "", "ETUDE_CACHE": os.environ["ETUDE_CACHE"]}}
    arguments = fruit_study(RATE)
    etude("train", *arguments, **bare)
    etude("tune", *arguments, "--trials", 2, "--jobs", 2, **bare)
    assert etude("predict", "study/best", "data.csv", **bare).stdout.count("\n") == 401
    linked = subprocess.check_output(["ldd", BINARY], text=True)
    assert not re.search(r"lib(mpi|python|curl)", linked)


def test_what_cannot_work_is_refused():
    arguments = fruit_study(RATE)
    assert "needs a file" in refused("tune", "-", *arguments[1:], input="")
    assert "validation rows" in refused(
        "tune", *arguments, "--set", "preprocessing.split.probabilities=[1, 0, 0]"
    )
    assert "--k-fold" in refused("tune", *arguments, "--k-fold", 2, "--ensemble")
    assert "memory limit" in refused("tune", *arguments, "--memory-limit", "5M")
    assert "etude tune" in etude("worker", input="", status=1).stderr
    assert not Path("study").exists()
    Path("study/best").mkdir(parents=True)
    assert "holds no study" in refused("tune", *arguments, "--overwrite")


@pytest.mark.large
def test_the_examples_run():
    tune(
        write_table("data.csv", fruit()),
        "--target",
        "ripe",
        "-c",
        ROOT / "examples/search/mlp.yaml",
        "--trials",
        3,
    )
    signal = np.random.default_rng(0).normal(size=(30, 100, 2))
    np.savez("data.npz", left=signal, right=-signal, y=signal.mean(axis=(1, 2)))
    short = ["--set", "hyperopt.executor.scheduler.max_t=3", "--trials", 10, "--overwrite"]
    tune("data.npz", "--target", "y", "-c", ROOT / "examples/search/branches.yaml", *short)
    for trial in trials():
        steps = 100
        for _ in range(trial["params"]["depth"]):
            steps = (steps - trial["params"]["kernel"] + 1) // 4
        assert (trial["status"] == "failed") == (steps < 1), trial
    assert trials()[-1]["reason"]
    winner = trials()[0]["params"]
    widths = [winner[f"width_{layer}"] for layer in range(1, 3 + winner["third_layer"])]
    assert [layer["output_size"] for layer in best_config()["combiner"]["fc_layers"]] == widths
