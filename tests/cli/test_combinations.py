"""A sample of random configs, and the faults that larger samples found."""

import contextlib
from pathlib import Path

import pytest

import checkpoints
import combinations
from specimens import ENVIRONMENT, working_in, write_files
from support import etude, fruit_task, outcome, refused, train, write_config, write_table
from test_t5 import t5, task


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 14), marks=pytest.mark.large)])
def test_random_configs_train_or_are_refused_clearly(monkeypatch, seeds):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    files, passed = write_files("files"), 0
    for seed in seeds:
        Path(str(seed)).mkdir()
        with working_in(str(seed)), contextlib.suppress(combinations.Refusal):
            combinations.check(seed, files)
            passed += 1
    assert passed > 0


@pytest.mark.parametrize("steps", [1, 3])
def test_a_finished_run_repeats_its_closing_evaluation(steps):
    command = [*fruit_task(100, train_steps=steps, steps_per_checkpoint=50), "--resume"]
    train(*command)
    first = outcome()
    train(*command)
    assert outcome() == first


def test_the_command_that_started_a_run_resumes_it():
    """Though the run has filled in its nulls, and a `--set` adds a feature."""
    encoder = {"type": "bert", "pretrained_model_name_or_path": checkpoints.bert(), "hidden_size": None}
    text = {"type": "text", "encoder": encoder, "preprocessing": {"pretrained_model_name_or_path": None}}
    trainer = {"learning_rate_scaling": "sqrt", "worker_scale": None}
    config = write_config({"x": text}, {"y": "number"}, trainer=trainer)
    data = write_table("data.csv", {"x": checkpoints.WORDS, "n": range(16), "y": range(16)})
    command = [data, "-c", config, "--set", "input_features.1={name: n, type: number}", "--resume"]
    assert train(*command, "--time-limit", "1e-9")["status"] == "time_limit"
    assert train(*command)["status"] == "completed"


def test_a_resume_may_turn_recomputing_on():
    command = fruit_task(100)
    train(*command, "-o", "unbroken")
    etude("train", *command, "--time-limit", "1e-9")
    train(*command, "--resume", "--set", "trainer.enable_gradient_checkpointing=true")
    assert outcome() == outcome("unbroken")


def test_dense_layers_before_a_t5_decoder_must_keep_its_width():
    t5()
    assert "d_model" in refused("train", *task(output={"type": "text", "decoder": {"num_fc_layers": 1}}))


def test_more_blocks_than_a_checkpoint_has_are_refused_by_their_key():
    t5()
    assert "encoder.num_layers: base has the num_layers 2" in refused("train", *task({"num_layers": 3}))
