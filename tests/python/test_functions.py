"""Study, on plain functions."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import etude
from samples import QUICK, command, fruit, wait_until

SPACE = {"x": {"space": "uniform", "lower": -5, "upper": 5}}
GRID = {"x": {"space": "grid_search", "values": [0, 1, 2, 3]}}
HYPERBAND = {"type": "hyperband", "max_t": 9}


def bowl(trial):
    return (trial["x"] - 2) ** 2


def descent(trial):
    for epoch in range(1, 10):
        trial.report(bowl(trial) + 1 / epoch)


def table(study):
    return study.trials[["id", "status", "score", "epochs", "params.x"]].to_dict("list")


def test_a_study_finds_the_optimum_and_the_command_lists_it():
    study = etude.Study(SPACE, goal="maximize", output="study")
    study.optimize(lambda trial: np.float32(-bowl(trial)), trials=40)
    assert study.best_params["x"] == pytest.approx(2, abs=0.2)
    assert study.best_score == pytest.approx(-bowl(study.best_params)) == study.trials.score.max()
    assert [trial["score"] for trial in command("trials", "study")] == study.trials.score.tolist()
    assert "<svg" in study.report().read_text()


def test_ask_and_tell_one_job_and_two_give_the_same_table():
    by_hand = etude.Study(SPACE, scheduler=HYPERBAND)
    while trial := by_hand.ask():
        try:
            descent(trial)
        except etude.Pruned:
            by_hand.tell(trial)
    assert {"pruned", "completed"} == set(by_hand.trials.status)
    for jobs in (1, 2):
        assert table(etude.Study(SPACE, scheduler=HYPERBAND).optimize(descent, jobs=jobs)) == table(by_hand)


def test_a_trial_that_saves_its_state_repeats_no_epoch():
    computed = []

    def objective(trial):
        state = trial.folder / "epoch"
        assert trial.done == (int(state.read_text()) if state.exists() else 0)
        for epoch in range(trial.done + 1, 10):
            computed.append((trial.id, epoch))
            state.write_text(str(epoch))
            trial.report(bowl(trial) + 1 / epoch, epoch)

    trials = etude.Study(SPACE, scheduler=HYPERBAND).optimize(objective).trials
    assert len(computed) == len(set(computed)) == trials.epochs.sum()
    assert "failed" not in set(trials.status)


def test_the_median_rule_prunes():
    study = etude.Study(SPACE, scheduler="median_stopping_rule").optimize(descent, trials=15)
    assert study.trials.query("status == 'pruned'").epochs.min() < 9 == study.trials.epochs[0]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_failure_ends_only_its_trial(jobs, capsys):
    def objective(trial):
        if trial["x"] == 3 and jobs > 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return [lambda: 1 / 0, lambda: float("nan"), lambda: 5, lambda: None][trial["x"]]()

    study = etude.Study(GRID).optimize(objective, jobs=jobs)
    reasons = study.trials.set_index("params.x").reason
    assert (study.best_params, study.best_score) == ({"x": 2}, 5)
    assert reasons[0] == "ZeroDivisionError: division by zero"
    assert "no finite score" in reasons[1]
    assert ("signal 9" if jobs > 1 else "no finite score") in reasons[3]
    assert "failed" in capsys.readouterr().err
    with pytest.raises(etude.FailedError, match=r"every trial failed.*KeyError: 'y'"):
        etude.Study(GRID).optimize(lambda trial: trial["y"], jobs=jobs)


def test_overwriting_leaves_no_trials_state():
    etude.Study(GRID, output="study").optimize(lambda trial: (trial.folder / "state").write_text("old"))
    study = etude.Study(GRID, output="study", overwrite=True)
    assert study.optimize(lambda trial: -len(list(trial.folder.iterdir()))).best_score == 0


def test_misuse_is_refused():
    with pytest.raises(etude.InvalidError, match="uniform"):
        etude.Study({"x": {"space": "unifrom"}})
    study = etude.Study(SPACE, output="study")
    trial = study.ask()
    with pytest.raises(etude.InvalidError, match="not told"):
        study.optimize(bowl)
    study.fail(trial, "by hand")
    with pytest.raises(etude.InvalidError, match="not running"):
        study.tell(trial, 1)
    study.close()
    with pytest.raises(etude.InvalidError, match="already holds"):
        etude.Study(SPACE, output="study")
    with pytest.raises(etude.InvalidError, match="parameters"):
        etude.Study(GRID, output="study", resume=True)


def test_ctrl_c_and_a_larger_budget_go_on_to_the_unbroken_table():
    def interrupted(trial):
        if trial.id == 5:
            signal.raise_signal(signal.SIGINT)
        return bowl(trial)

    study = etude.Study(SPACE)
    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupted, trials=12)
    assert len(study.optimize(bowl).trials) == 12
    assert table(study.optimize(bowl, trials=20)) == table(etude.Study(SPACE).optimize(bowl, trials=20))


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_study_leaves_no_process_and_resumes(number):
    script = f"""
import etude, os, time
def objective(trial):
    if trial.id > 4:
        open(f"stuck.{{os.getpid()}}", "w")
        time.sleep(1000)
    return (trial["x"] - 2) ** 2
etude.Study({SPACE}, output="study").optimize(objective, trials=15, jobs=2)"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: len(list(Path().glob("stuck.*"))) == 2)
        finally:
            process.send_signal(number)
    wait_until(lambda: not any(is_alive(path.suffix[1:]) for path in Path().glob("stuck.*")))
    again = []
    study = etude.Study(SPACE, output="study", resume=True)
    study.optimize(lambda trial: again.append(trial.id) or bowl(trial))
    assert again == list(range(5, 16))
    assert table(study) == table(etude.Study(SPACE).optimize(bowl, trials=15))


@pytest.mark.parametrize("is_passed", [False, True])
def test_jobs_share_an_array(is_passed):
    array = np.ones(8_000_000)

    def objective(trial, data=array):
        assert data.sum() == len(array)
        fields = dict(line.split()[:2] for line in Path("/proc/self/smaps_rollup").read_text().splitlines())
        return 1024 * int(fields["Private_Dirty:"])

    study = etude.Study(GRID).optimize(objective, data=array if is_passed else None, jobs=2)
    assert set(study.trials.status) == {"completed"}
    assert study.trials.score.max() < array.nbytes / 2


def test_jobs_train_networks_after_their_parent_has():
    def objective(trial, rows):
        run = etude.train(rows, "ripe", QUICK, seed=trial["x"], threads=2, quiet=True)
        return run.metrics["validation"]["ripe"]["loss"]

    one, two = (etude.Study(GRID).optimize(objective, data=fruit(), jobs=jobs) for jobs in (1, 2))
    assert table(one) == table(two)
