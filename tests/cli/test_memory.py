"""`etude plan`, and runs under a memory limit."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

import checkpoints
from example_plans import counting, task, texts
from support import BINARY, ROOT, etude, evaluate, fruit_task, refused, start, train, weights, write_table

MIB = 2**20
ONE_THREAD = ["--threads", 1]
PASSED_THROUGH = ["--set", "x.encoder.type=passthrough"]


def plan(*arguments, status=0):
    return json.loads(etude("plan", *arguments, "--json", status=status).stdout)


def sized(*arguments):
    """A run that is refused is described as it is configured, and not timed."""
    return plan(*arguments, "--memory-limit", 1, status=2)


def settings(**trainer):
    return [word for key, value in trainer.items() for word in ("--set", f"trainer.{key}={value}")]


def example(name, rows):
    path = ROOT / f"examples/{name}.yaml"
    return [*task(path, rows), "-c", path, *ONE_THREAD]


def chosen(run="run"):
    return yaml.safe_load(Path(run, "config.yaml").read_text())["trainer"]


def test_a_plan_counts_a_small_network_as_one_would_by_hand():
    arguments = [*fruit_task(optimizer={"type": "adam"}, shards=1), "--set", "colour.encoder.type=onehot"]
    result = plan(*arguments)
    assert not Path("run").exists()
    layers = {layer["name"]: layer for layer in result["layers"]}
    hidden, inputs = layers["combiner.fc.0"], layers["encoders"]["shape"][1]
    assert (hidden["shape"], hidden["parameters"]) == ([32, 16], inputs * 16 + 16)
    assert hidden["bytes"] == 32 * 16 * 4
    assert hidden["flops"] == pytest.approx(2 * 2 * 32 * inputs * 16, rel=0.2)  # its input needs no gradient
    assert sum(layer["parameters"] for layer in layers.values()) == result["parameters"]
    assert sum(layer["share"] for layer in layers.values()) == pytest.approx(1)
    peak = result["peak"]
    assert sum(value["bytes"] for value in peak["alive"]) + peak["scratch_bytes"] == peak["alive_bytes"]
    assert 0 < result["seconds"]["step"] < result["seconds"]["epoch"] < result["seconds"]["total"]
    summary = train(*arguments)
    assert (summary["parameters"], summary["steps"]) == (result["parameters"], result["steps"])
    assert result["memory"]["largest_batch"] == summary["rows"]["training"]


def test_a_plan_shows_names_as_text():
    data = write_table("data.csv", {"x": range(60), "\x1b[2J": np.arange(60) % 2})
    shown = etude("plan", data, "--target", "\x1b[2J", "--memory-limit", 1, status=2).stdout
    assert "decoders.\\x1b[2J" in shown
    assert "\x1b" not in shown


def test_a_model_far_beyond_the_machine_is_described_and_refused():
    arguments = [
        *fruit_task(),
        "--set",
        "combiner.fc_layers=[{output_size: 1000000}, {output_size: 1000000}]",
    ]
    memory = plan(*arguments, status=2)["memory"]
    assert (memory["fits"], memory["largest_batch"]) == (False, 0)
    assert memory["parts"]["optimizer"] == pytest.approx(3 * 4e12, rel=0.01)  # two moments and a gradient
    assert re.search(
        r"needs [\d.]+ GiB .*optimizer.*machine or container allows", refused("train", *arguments)
    )


@pytest.mark.parametrize("limit", ["lots", "0", "-5M"])
def test_a_limit_must_be_a_size(limit):
    assert f"--memory-limit: '{limit}' is not a size" in refused(
        "train", *fruit_task(), f"--memory-limit={limit}"
    )


@pytest.mark.large
@pytest.mark.parametrize(
    ("name", "rows"),
    [("tables/mlp", 400), ("images/small_cnn", 200), ("text/rnn", 200), ("text/lstm_translation", 48)],
)
def test_the_planned_peak_is_just_above_the_real_one(name, rows):
    arguments = [*example(name, rows), *settings(train_steps=2)]
    result, peak = sized(*arguments), train(*arguments)["memory"]["peak_bytes"]
    assert peak <= result["memory"]["planned_bytes"] <= peak + 16e6
    assert result["peak"]["arena_bytes"] <= 1.05 * result["peak"]["alive_bytes"]


@pytest.mark.large
def test_code_generated_for_many_lengths_stays_within_the_plan():
    random = np.random.default_rng(0)
    notes = [" ".join(random.choice(list("abcdefg"), random.integers(40, 250))) for _ in range(400)]
    data = write_table("data.csv", {"note": notes, "y": np.arange(400) % 2})
    layers = [{"num_filters": filters, "filter_size": 1} for filters in range(64, 128, 8)]
    encoder = json.dumps({"type": "stacked_cnn", "embedding_size": 48, "conv_layers": layers})
    arguments = [data, "--target", "y", "--set", "note.type=text", "--set", f"note.encoder={encoder}"]
    arguments += settings(use_mixed_precision="true", batch_size=4, shards=2, threads=1, epochs=2)
    memory = train(*arguments, "--threads", 2)["memory"]
    assert memory["peak_bytes"] <= memory["planned_bytes"]


@pytest.mark.large
def test_the_longest_batch_is_planned_for():
    """A few long texts come together in one batch."""
    words = [" ".join(["word"] * (60 if row % 10 == 0 else 1)) for row in range(320)]
    arguments = [
        write_table("data.csv", {"words": words, "y": np.arange(320) % 2}),
        "--target",
        "y",
        *ONE_THREAD,
    ]
    arguments += ["--set", "input_features=[{name: words, type: text, encoder: {type: transformer}}]"]
    arguments += ["--set", "preprocessing.split.probabilities=[1, 0, 0]"]
    arguments += settings(epochs=1, batch_size=32, eval_batch_size=1, bucketing_field="words")
    memory = train(*arguments)["memory"]
    assert 30 * MIB < memory["peak_bytes"] <= memory["planned_bytes"] <= memory["peak_bytes"] + 16e6


@pytest.mark.large
def test_a_frozen_encoders_stored_outputs_are_planned_for():
    def mapped(setting):
        return sized(*arguments, "--set", f"text.encoder.{setting}")["memory"]["mapped_bytes"]

    arguments = example("pretrained/frozen", 90)
    tokens, without = sum(len(text.split()) + 2 for text in texts(90, 3)), mapped("trainable=true")
    assert mapped("reduce_output=mean") - without == 90 * checkpoints.WIDTH * 4
    assert mapped("reduce_output=attention") - without == tokens * checkpoints.WIDTH * 4


SMALL_IMAGES = [word for side in ("height", "width") for word in ("--set", f"image.preprocessing.{side}=32")]
NARROW = [*SMALL_IMAGES, "--set", "image.encoder.out_channels=4"]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("tables/tabnet", []),
        ("tables/ft_transformer", settings(use_mixed_precision="true")),
        ("text/transformer_translation", ["--set", "preprocessing.split.probabilities=[1, 0, 0]"]),
        ("images/segnet", NARROW),
        ("images/unet", NARROW),
        ("images/resnet", NARROW),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_recomputing_saves_memory_and_changes_no_bit(name, changes, monkeypatch):
    monkeypatch.setenv("ETUDE_BFLOAT16", "simulate")
    arguments = [*example(name, 12), *changes, *settings(train_steps=2, eval_batch_size=1)]
    again = [*arguments, *settings(enable_gradient_checkpointing="true")]
    train(*arguments, "-o", "kept")
    train(*again)
    assert weights() == weights("kept")
    kept, recomputed = sized(*arguments), sized(*again)
    assert kept["flops"]["step"] < recomputed["flops"]["step"] < 1.4 * kept["flops"]["step"]
    assert recomputed["peak"]["alive_bytes"] < kept["peak"]["alive_bytes"]


def deep_task(norm):
    """Sixteen thin layers over many rows: nearly all of its memory is activations, 4 MiB to a tensor."""
    np.savez("data.npz", x=counting(32768, 2) / 100, y=counting(32768) / 100)
    combiner = f"combiner={{type: concat, num_fc_layers: 16, output_size: 32, norm: {norm}}}"
    arguments = ["data.npz", "--target", "y", "--set", combiner, *PASSED_THROUGH, *ONE_THREAD]
    return [
        *arguments,
        "--set",
        "preprocessing.split.probabilities=[1, 0, 0]",
        *settings(epochs=1, batch_size=32768),
    ]


def within(limit, *arguments):
    """The run's notices."""
    done = etude("train", *arguments, "--memory-limit", f"{limit}M", "--json")
    assert json.loads(done.stdout)["memory"]["peak_bytes"] <= limit * MIB
    return done.stderr


@pytest.mark.large
def test_a_limit_brings_recomputation_then_shards_then_refusal():
    arguments = deep_task("batch")
    assert train(*arguments, "-o", "free")["memory"]["peak_bytes"] > 76 * MIB

    assert "activations are recomputed" in within(72, *arguments, "-o", "recomputed")
    assert (chosen("recomputed")["enable_gradient_checkpointing"], chosen("recomputed")["shards"]) == (
        True,
        1,
    )
    assert weights("recomputed") == weights("free")

    assert "batch statistics are now those of" in within(36, *arguments, "-o", "sharded")
    assert chosen("sharded")["shards"] > 1
    train("data.npz", "-c", "sharded/config.yaml", "-o", "repeated")
    assert weights("repeated") == weights("sharded")

    kept_whole = refused("train", *arguments, "--set", "trainer.shards=1", "--memory-limit", "36M")
    assert re.search(r"trainer\.shards=\d+ would fit", kept_whole)
    need = re.search(r"needs ([\d.]+) MiB", refused("train", *arguments, "--memory-limit", "8M"))[1]
    assert plan(*arguments, *settings(batch_size=64), "--memory-limit", f"{need}M")["memory"]["fits"]


@pytest.mark.large
def test_a_resume_under_a_lower_limit_keeps_its_bits():
    arguments = [*deep_task("null"), *settings(schedule_epochs=2)]
    train(*arguments, *settings(epochs=2), "-o", "free")
    train(*arguments)
    assert "would fit" in etude("train", *arguments, "--resume", "--memory-limit", "30M", status=2).stderr
    assert "recomputed" in within(70, *arguments, *settings(epochs=2), "--resume")
    assert weights() == weights("free")


@pytest.mark.large
def test_the_largest_batch_fits_and_a_larger_one_does_not():
    arguments = [*deep_task("null"), *settings(shards=1, eval_batch_size=1), "--memory-limit", "50M"]
    largest = plan(*arguments, *settings(batch_size=64))["memory"]["largest_batch"]
    for share, fits in ((0.97, True), (1.03, False)):
        notices = etude(
            "train", *arguments, *settings(batch_size=int(share * largest), train_steps=1), "--overwrite"
        )
        assert ("to fit" not in notices.stderr) == fits


def resident_peak(process):
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def predict_watched(*arguments):
    """The predictions, and the peak while a full pipe holds the rest of them back."""
    with start("predict", "run", "data.npz", *arguments) as process:
        first = process.stdout.readline()
        peak = resident_peak(process)
        return first + process.stdout.read(), peak


@pytest.mark.large
def test_evaluation_and_prediction_size_their_own_batches():
    np.savez("data.npz", x=counting(20000, 2) / 100, y=counting(20000) / 100)
    arguments = [
        "data.npz",
        "--target",
        "y",
        "--set",
        "combiner={type: concat, fc_layers: [{output_size: 1024}]}",
    ]
    arguments += [*PASSED_THROUGH, *ONE_THREAD, *settings(train_steps=2, eval_batch_size=20000)]
    assert "eval_batch_size is lowered" in within(40, *arguments, "-o", "limited")
    assert 100 < chosen("limited")["eval_batch_size"] < 10000

    train(*arguments)
    assert evaluate("run", "data.npz", "--memory-limit", "40M") == evaluate("run", "data.npz")
    (free, free_peak), (limited, limited_peak) = predict_watched(), predict_watched("--memory-limit", "40M")
    assert limited == free
    assert limited_peak <= 40 * MIB < free_peak
    assert "one row at a time" in etude("predict", "run", "data.npz", "--memory-limit", "1M", status=2).stderr


@pytest.mark.large
def test_loading_a_model_holds_its_weights_once():
    """They take 34 MiB."""
    np.savez("data.npz", x=counting(20000, 2) / 100, y=counting(20000) / 100)
    arguments = ["data.npz", "--target", "y", *PASSED_THROUGH]
    arguments += ["--set", "combiner={type: concat, fc_layers: [{output_size: 3000}, {output_size: 3000}]}"]
    arguments += ["--set", "preprocessing.sample_size=8", *settings(train_steps=1, optimizer="{type: sgd}")]
    train(*arguments)
    with start("predict", "run", "data.npz", "--memory-limit", "60M") as process:
        assert process.stdout.readline()
        peak = resident_peak(process)
        process.kill()
    assert peak <= 60 * MIB


CONTROL_GROUPS = {
    "version 2": ("0::/job/step", "job", "memory.max", "memory.current", ""),
    "version 1": (
        "4:memory:/job/step",
        "memory/job",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_",
    ),
}


@pytest.mark.large
@pytest.mark.parametrize("version", CONTROL_GROUPS)
def test_the_default_limit_is_what_a_parent_group_has_left(version):
    """In a mount namespace of its own, the command sees files that the test wrote."""
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode != 0:
        pytest.skip("no user namespaces")
    membership, parent, limit, usage, prefix = CONTROL_GROUPS[version]
    group = Path("groups", parent)
    (group / "step").mkdir(parents=True)
    (group / limit).write_text(f"{300 * MIB}\n")
    (group / usage).write_text(f"{200 * MIB}\n")
    (group / "memory.stat").write_text(
        f"anon 1\n{prefix}inactive_file {30 * MIB}\n{prefix}active_file {20 * MIB}\n"
    )
    Path("membership").write_text(membership + "\n")
    script = 'mount --bind groups /sys/fs/cgroup && mount --bind membership /proc/$$/cgroup && exec "$@"'
    wide = "combiner.fc_layers=[{output_size: 4000}, {output_size: 4000}]"
    command = [
        "unshare",
        "-Urm",
        "sh",
        "-c",
        script,
        "sh",
        BINARY,
        "plan",
        *fruit_task(),
        "--set",
        wide,
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert 150 * MIB <= json.loads(done.stdout)["memory"]["limit_bytes"] <= 160 * MIB
