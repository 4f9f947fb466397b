"""train, tune, plan and load, against the command."""

import gc
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import etude
from samples import QUICK, command, fruit, python, wait_until, weights

ENDLESS = {"trainer.epochs": 1_000_000}


def train(data=None, **options):
    return etude.train(fruit() if data is None else data, "ripe", QUICK, quiet=True, **options)


@pytest.fixture
def files():
    """The command's arguments for the same task."""
    fruit().to_csv("data.csv", index=False)
    Path("config.yaml").write_text(json.dumps(QUICK))
    return ["data.csv", "--target", "ripe", "-c", "config.yaml"]


def test_python_and_the_command_give_the_same_weights(files):
    summary = command("train", *files, "--seed", 7, "--set", "trainer.learning_rate=0.00001")
    options = {"seed": 7, "set": {"trainer.learning_rate": 1e-05}}
    from_memory = train(**options)
    from_files = etude.train(Path("data.csv"), ["ripe"], Path("config.yaml"), **options)
    assert weights(from_memory.folder) == weights(from_files.folder) == weights("run")
    assert from_memory.metrics == etude.load("run").metrics == summary["metrics"]


def test_predictions_and_metrics_are_the_commands(files):
    run = train(output="run")
    command("predict", "run", "data.csv", "-o", "out.csv")
    rows = fruit().set_index(np.arange(300)[::-1])
    expected = pd.read_csv("out.csv").set_index(rows.index)
    pd.testing.assert_frame_equal(run.predict(rows), expected, check_dtype=False, atol=1e-6)
    assert run.evaluate(rows) == command("evaluate", "run", "data.csv")["metrics"]["full"]
    assert run.evaluate(rows, split="test") == run.metrics["test"]
    assert run.outputs[0]["labels"] == ["no", "yes"]


def test_a_file_is_read_as_in_training():
    fruit().replace("red", "NA").to_csv("data.csv", index=False)
    run = train("data.csv", set={"preprocessing.reader.missing_values": ["green"]}, output="run")
    command("predict", "run", "data.csv", "-o", "out.csv")
    pd.testing.assert_frame_equal(run.predict("data.csv"), pd.read_csv("out.csv"), check_dtype=False)


def test_a_frame_comes_back_in_the_kind_that_went_in():
    run, rows = train(), fruit()
    expected = run.predict(rows).to_dict("list")
    assert run.predict(pl.from_pandas(rows)).to_dict(as_series=False) == expected
    assert run.predict(pa.Table.from_pandas(rows)).to_pydict() == expected
    assert run.predict(rows[:1].to_dict("records")).ripe_predictions[0] == expected["ripe_predictions"][0]


@pytest.mark.parametrize("labels", [(False, True), (-1, 10), ("007", "7")])
def test_labels_keep_their_type(labels):
    rows = fruit().assign(ripe=lambda rows: np.where(rows.ripe == "yes", *labels))
    assert (train(rows).predict(rows).ripe_predictions == rows.ripe).mean() > 0.9


def test_a_vector_is_an_array_in_each_row():
    rows = {"x": np.linspace(0, 1, 60), "y": np.outer(np.linspace(0, 1, 60), [1, 2, 3])}
    run = etude.train(rows, "y", QUICK, quiet=True)
    assert np.stack(run.predict(rows).y_predictions).shape == (60, 3)
    assert run.predict(pl.DataFrame({"x": [0.5]}))["y_predictions"].list.len()[0] == 3


def test_a_model_outlives_its_folder_and_serves_many_threads():
    run, rows = train(output="run"), fruit()
    expected = run.predict(rows)
    model, pickled = etude.load("run/model"), pickle.dumps(run)
    run.save("copy")
    with pytest.raises(etude.InvalidError, match="not empty"):
        run.save("copy")
    shutil.rmtree("run")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict, [rows] * 8))
    results += [pickle.loads(pickled).predict(rows), etude.load("copy").predict(rows)]
    assert all(result.equals(expected) for result in results)


def test_a_loaded_model_keeps_its_changes_when_pickled():
    run = etude.train(fruit(), "ripe", QUICK, quiet=True)
    model = pickle.loads(pickle.dumps(etude.load(run, set={"ripe.threshold": 0})))
    assert set(model.predict(fruit()).ripe_predictions) == {"yes"}
    assert model.evaluate(fruit(), quiet=True)["ripe"]["recall"] == 1


def test_a_temporary_folder_goes_with_its_run():
    folder = train().folder
    gc.collect()
    assert not folder.exists()
    assert not Path("run").exists()


def test_the_history_has_a_row_for_each_evaluation():
    seen = []
    history = train(callbacks=[seen.append]).history
    assert history.epoch.tolist() == [1, 2, 3, 4, 5, 6]
    assert history["validation.ripe.loss"].tolist() == pytest.approx(
        [event.metrics["validation"]["ripe"]["loss"] for event in seen]
    )


def test_a_cross_validation_has_metrics_and_its_folds_have_models():
    run = train(k_fold=2)
    assert len(run.summary["folds"]) == 2
    assert len(etude.load(run.folder / "fold_1").predict(fruit())) == 300
    with pytest.raises(etude.InvalidError):
        run.predict(fruit())
    with pytest.raises(etude.InvalidError, match="fold_1"):
        len(run.history)
    assert not [name for name in run.__getstate__()["files"] if "checkpoints" in name]


def test_a_plan_is_shown_as_the_commands_text():
    plan = etude.plan(fruit(), "ripe", QUICK, memory_limit=2**30, quiet=True)
    assert plan["parameters"] == train().summary["parameters"]
    assert plan["memory"]["limit_bytes"] == 2**30
    assert f"{plan['parameters']:,}" in repr(plan)
    assert "{" not in repr(plan)


def test_a_search_from_memory_is_the_commands(files):
    space = {"trainer.learning_rate": {"space": "loguniform", "lower": 0.001, "upper": 0.1}}
    config = QUICK | {"hyperopt": {"parameters": space}}
    Path("config.yaml").write_text(json.dumps(config))
    command("tune", *files, "--trials", 3)
    expected = command("trials", "study")
    search = etude.tune(fruit(), "ripe", config, trials=3, jobs=2, ensemble=True, quiet=True)
    assert search.trials.score.tolist() == [trial["score"] for trial in expected]
    assert search.trials["params.trainer.learning_rate"][0] == search.best_params["trainer.learning_rate"]
    assert search.best_params == etude.Search("study").best_params == expected[0]["params"]
    assert weights(search.best.folder) == weights(etude.load("study").folder)
    assert len(search.ensemble.predict(fruit())) == 300


def test_any_command_can_be_run():
    config = etude.command("init", data=fruit(), target="ripe")
    assert [feature["type"] for feature in config["input_features"]] == ["number", "category"]
    with pytest.raises(etude.InvalidError, match="no command 'cancel'"):
        etude.command("cancel")


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"set": {"trainer.learning_rat": 1}}, ValueError, "learning_rate"),
        ({"thread": 1}, etude.InvalidError, "threads"),
        ({"resume": True}, etude.InvalidError, "output"),
        ({"time_limit": float("inf")}, etude.InvalidError, "infinity"),
        ({"set": ["trainer.epochs=1"]}, etude.InvalidError, "is a dict"),
        ({"output": "caf\udce9"}, etude.InvalidError, "not UTF-8"),
        ({"targets": ["size"]}, etude.InvalidError, "as `target`"),
        ({"callbacks": print}, TypeError, "a list"),
        ({"seed": object()}, TypeError, "object"),
        ({"callbacks": [etude.Callback]}, TypeError, "instance"),
        ({"set": {"trainer.learning_rate": 1e30}}, etude.FailedError, "diverged"),
    ],
)
def test_errors_are_exceptions(options, kind, message):
    with pytest.raises(kind, match=message):
        train(**options)


def test_messages_name_options_and_not_flags():
    run = train(output="run")
    with pytest.raises(etude.InvalidError, match="with `output`, go on with `resume=True`, or replace"):
        train(output="run")
    with pytest.raises(etude.InvalidError, match=r"^`memory_limit`: '--test' is not"):
        etude.load(run, memory_limit="--test")


def test_a_target_is_a_name():
    matrix = np.eye(3)[np.arange(30) % 3]
    config = etude.command("init", data=pd.DataFrame(matrix), target=np.int64(2), quiet=True)
    assert config["output_features"][0]["name"] == "2"
    with pytest.raises(etude.InvalidError, match="for X and y"):
        etude.train(matrix, matrix[:, 0])


def test_a_pickle_of_version_1_opens():
    fixture = Path(__file__).parents[1] / "cli/fixtures/1"
    files = {file.name: file.read_bytes() for file in (fixture / "model").iterdir()}
    state = {"version": 1, "files": files, "limits": {"threads": 1}}

    class Earlier:
        def __reduce__(self):
            return object.__new__, (etude.Model,), state

    model = pickle.loads(pickle.dumps(Earlier()))
    assert model.predict(fixture / "data.csv").equals(
        etude.load(fixture / "model").predict(fixture / "data.csv")
    )
    assert model.__getstate__() == state
    state["version"] = 2
    with pytest.raises(etude.InvalidError, match="later release"):
        pickle.loads(pickle.dumps(Earlier()))


def test_exit_handlers_can_use_what_is_open():
    script = (
        "import atexit, sys; sys.modules['pandas'] = None\n"
        "atexit.register(lambda: print(len(model.predict(data)['ripe_predictions'])))\n"
        "import etude; model = etude.load('run')\n"
        "data = etude.Dataset({'size': [1, 2], 'colour': ['red', 'red']})"
    )
    train(output="run")
    assert python(script) == "2\n"


def test_threads_share_a_data_set_whose_map_runs_once():
    run, seen = train(), []
    data = etude.Dataset(fruit()).batch(300).map(lambda batch: seen.append(time.sleep(0.05)) or batch)
    with ThreadPoolExecutor(3) as pool:
        assert all(result.equals(run.predict(fruit())) for result in pool.map(run.predict, [data] * 3))
    assert len(seen) == 1
    with pytest.raises(ZeroDivisionError):
        run.predict(data.map(lambda batch: 1 / 0))


def test_a_callbacks_time_is_charged_to_its_name():
    class Upload(etude.Callback):
        def on_run_start(self, event):
            time.sleep(0.2)

    def glance(event):
        pass

    seconds = train(callbacks=[glance, Upload()]).summary["callbacks"]
    assert seconds["Upload"] >= 0.2 > seconds["glance"]


def test_a_misspelt_method_is_refused():
    class Late(etude.Callback):
        def on_epoch_end(self, event):
            pass

    with pytest.raises(TypeError, match=r"Late\.on_epoch_end"):
        train(callbacks=[Late()])


def test_a_callback_stops_a_run_as_a_success():
    run = train(set=ENDLESS, callbacks=[lambda event: event.epoch == 2 and event.stop()])
    assert len(run.history) == 2
    assert len(run.predict(fruit())) == 300


def test_a_callback_may_use_another_model():
    other, seen = train(), []
    run = train(callbacks=[lambda event: seen.append(other.predict(fruit()))])
    assert seen[-1].equals(other.predict(fruit()))
    assert weights(run.folder) == weights(other.folder)


def test_a_process_that_a_callback_forks_does_not_keep_the_folder_locked():
    child = multiprocessing.get_context("fork").Process(target=signal.pause, daemon=True)
    expected = weights(train(output="run", callbacks=[lambda event: child.pid or child.start()]))
    try:
        assert weights(train(output="run", overwrite=True)) == expected
    finally:
        child.kill()


def interrupt(event):
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.2)


def hang(event):
    while True:
        interrupt(event)


@pytest.mark.parametrize(
    ("mishap", "raised"),
    [(lambda event: 1 / 0, ZeroDivisionError), (interrupt, KeyboardInterrupt), (hang, KeyboardInterrupt)],
)
def test_a_run_resumes_after_an_exception(mishap, raised):
    with pytest.raises(raised):
        train(output="run", callbacks=[lambda event: event.epoch == 2 and mishap(event)])
    epochs = []
    resumed = train(output="run", resume=True, callbacks=[lambda event: epochs.append(event.epoch)])
    unbroken = train()
    assert 1 not in epochs
    assert weights(resumed.folder) == weights(unbroken.folder)


def test_ctrl_c_stops_a_run_that_calls_no_python(tmp_path, monkeypatch, capsys):
    """The thread that sends it also shows that the GIL is free."""

    def press():
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.glob("etude-*/metrics.jsonl")))
        os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    handler = signal.getsignal(signal.SIGINT)
    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        train(set=ENDLESS)
    gc.collect()
    assert etude.load(capsys.readouterr().err.split()[-1]).summary["status"] == "interrupted"
    assert signal.getsignal(signal.SIGINT) is handler
    assert signal.set_wakeup_fd(-1) == -1


def test_progress_follows_sys_stderr(capsys):
    train()
    assert capsys.readouterr() == ("", "")
    etude.train(fruit(), "ripe", QUICK)
    assert "epoch 6/6" in capsys.readouterr().err


def test_importing_loads_nothing_heavy():
    script = "import sys, etude; print(*sys.modules, *open('/proc/self/maps').read().split('/'))"
    loaded = {name.partition(".")[0] for name in python(script).split()}
    assert not loaded & {"numpy", "pandas", "sklearn", "multiprocessing", "libetude"}


def test_the_module_is_the_command():
    assert python("from etude.__main__ import main; main()", "--version").split() == [
        "etude",
        etude.__version__,
    ]
