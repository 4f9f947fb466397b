"""No command mixes two runs in a folder, or loses one that it was not told to replace."""

import resource
import shutil
from pathlib import Path

import pytest
import yaml

from support import BINARY, each_step, etude, fruit_task, predict, slope_task, snapshot, train


def error_of(*arguments, status=2, **options):
    return etude(*arguments, status=status, **options).stderr.splitlines()[-1]


def test_folds_resume_only_with_their_own_command():
    task = [*fruit_task(), "--k-fold", 3]
    whole = train(*task, "--set", "combiner.dropout=0.2")
    *phases, total = whole["seconds"].values()
    assert sum(phases) == pytest.approx(total)
    assert whole["seconds"]["update"] == pytest.approx(
        sum(fold["seconds"]["update"] for fold in whole["folds"])
    )
    shutil.rmtree("run/fold_3")
    assert "resumes only with" in error_of("train", *task, "--resume")
    assert train(*task, "--set", "combiner.dropout=0.2", "--resume")["metrics"] == whole["metrics"]


def test_folds_and_a_single_run_do_not_share_a_folder():
    task = fruit_task()
    train(*task, "--k-fold", 3)
    assert "with --k-fold" in error_of("train", *task, "--resume")
    assert "fold_1" in error_of("predict", "run", "data.csv")
    train(*task, "--k-fold", 2, "--overwrite")
    assert sorted(path.name for path in Path("run").glob("fold_*")) == ["fold_1", "fold_2"]
    train(*task, "--overwrite")
    assert not list(Path("run").glob("fold*"))
    before = snapshot("run")
    assert "without --k-fold" in error_of("train", *task, "--k-fold", 3, "--resume")
    assert snapshot("run") == before


def test_a_run_cannot_replace_the_model_that_it_starts_from():
    train(*fruit_task())
    before = snapshot("run")
    assert "starts from" in error_of("train", "data.csv", "--from", "run", "--overwrite")
    assert snapshot("run") == before


@pytest.mark.skipif(b"__asan_init" in BINARY.read_bytes(), reason="the sanitizer needs the address space")
def test_a_model_too_large_for_memory_leaves_the_old_run():
    task = fruit_task()
    train(*task)
    before = snapshot("run")
    huge = ["--set", "trainer.batch_size=280", "--set", "combiner.fc_layers=[{output_size: 1000000}]"]
    huge += ["--set", "trainer.shards=1"]

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    assert "of memory" in error_of("train", *task, *huge, "--overwrite", preexec_fn=limit)
    forced = [*huge, "--memory-limit", "1T", "--overwrite"]
    assert "parameters" in error_of("train", *task, *forced, status=1, preexec_fn=limit)
    assert snapshot("run") == before


def test_starting_from_a_model_keeps_its_split_and_may_change_its_loss():
    train(*fruit_task(), "--seed", 7)
    tuning = ["data.csv", "--from", "run", "--set", "trainer.epochs=1"]
    done = etude("train", *tuning, "-o", "tuned", "--set", "ripe.loss.positive_class_weight=2")
    assert "another split" not in done.stderr
    rows = [predict(run, "data.csv", "--split", "test")["row"] for run in ("run", "tuned")]
    assert rows[0] == rows[1]
    (output,) = yaml.safe_load(Path("tuned/config.yaml").read_text())["output_features"]
    assert output["loss"]["positive_class_weight"] == 2
    assert "another split" in etude("train", *tuning, "-o", "other", "--seed", 8).stderr


def test_a_run_that_diverged_before_any_checkpoint_starts_over():
    task = slope_task(epochs=40, learning_rate=1000)
    etude("train", *task, status=1)
    assert Path("run/model").exists()
    assert train(*task, "--resume", "--set", "trainer.learning_rate=0.1")["status"] == "completed"


def test_epochs_on_a_resume_replace_a_length_in_steps():
    task = fruit_task()
    train(*task, "--set", "trainer.train_steps=5")
    assert train(*task, "--resume", "--set", "trainer.epochs=2")["steps"] == 18


def test_a_schedule_over_steps_keeps_its_length_when_the_batch_changes():
    task = fruit_task(train_steps=20, learning_rate_scheduler={"decay": "linear"})
    train(*task, "--time-limit", "0.000001")
    train(*task, "--resume", "--set", "trainer.batch_size=128")
    assert each_step("trainer/learning_rate") == pytest.approx([0.01 * (1 - step / 20) for step in range(20)])
