"""T5 on SciTLDR beside transformers: the same results, speed, memory and ROUGE, and a search in 4 GB."""

import csv
import io
import json
import subprocess
import time
from pathlib import Path

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

from harness import (
    ROOT,
    THREADS,
    Bench,
    BenchError,
    Command,
    Json,
    dataset,
    peer_command,
    run,
    run_json,
    say,
    settings,
)
from page import circumstances, table, verdict
from pretrained import LOSS_TARGET, MEMORY_TARGET, OUTPUT_TARGET, SPEED_TARGET, step_losses
from process import observe
from steps import step_seconds
from tuning import held_bytes, trials, tune_command

MODELS = ["google-t5/t5-small", "google/flan-t5-small"]
EXAMPLE = ROOT / "examples/pretrained/scitldr.yaml"
RECIPE = {"prefix": "summarize: ", "source_tokens": 256, "target_tokens": 64, "batch": 8, "rate": 3e-4}
PEER_BATCH = 32  # for writing
COMPARED_STEPS, COMPARED_BATCH, COMPARED_ROWS = 10, 2, 8
TRAINING_ROWS, TEST_ROWS, BEAM_ROWS, BEAMS = 240, 256, 64, 4
WRITING_TARGET, ROUGE_TARGET, SEARCH_BYTES = 2.5, 1, 4e9


def papers(split: str, count: int) -> list[Json]:
    return [json.loads(line) for line in dataset(f"scitldr/{split}.jsonl").read_text().splitlines()[:count]]


def write_rows(bench: Bench, split: str, count: int) -> Path:
    """Both sides get each abstract as one text, with its first summary."""
    rows = [
        {"source": " ".join(" ".join(paper["source"]).split()), "target": paper["target"][0].strip()}
        for paper in papers(split, count)
    ]
    return bench.write(f"scitldr-{split}-{count}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def arguments(request: Json) -> Command:
    """One pass in the file's order, at a constant rate. A target's length counts its start."""
    return [
        request["training"],
        *("-c", EXAMPLE),
        *settings(
            f"source.encoder.pretrained_model_name_or_path={request['name']}",
            f"source.encoder.dropout_rate={request['dropout']}",
            f"source.preprocessing.max_sequence_length={request['source_tokens']}",
            f"target.preprocessing.max_sequence_length={request['target_tokens'] + 1}",
            f"target.decoder.max_sequence_length={request['target_tokens']}",
            "preprocessing.split.probabilities=[1, 0, 0]",
            "trainer.epochs=1",
            "trainer.should_shuffle=false",
            "trainer.learning_rate_scheduler.decay=null",
            f"trainer.batch_size={request['batch']}",
            f"trainer.learning_rate={request['rate']}",
        ),
    ]


def peer(bench: Bench, tasks: str, request: Json) -> Command:
    usual = {
        "threads": THREADS,
        "writing_batch": PEER_BATCH,
        "beams": 1,
        "scores": False,
        "output": str(bench.work / "peer"),
    }
    return [*peer_command("torch", "torch_t5.py"), tasks, json.dumps(RECIPE | usual | request)]


def write(bench: Bench, data: Path) -> Json:
    """The time is the whole process's."""
    command: Command = [bench.etude, "predict", bench.run_folder, data, "--threads", str(THREADS), "--quiet"]
    start = time.perf_counter()
    rows = list(csv.DictReader(io.StringIO(run(command, {"ETUDE_CACHE": str(bench.work / "cache")}))))
    return {
        "writing_seconds": time.perf_counter() - start,
        "texts": [row["target_predictions"] for row in rows],
        "scores": [float(row["target_log_probability"]) for row in rows],
    }


def same_texts(ours: Json, theirs: Json) -> int:
    return sum(mine == other for mine, other in zip(ours["texts"], theirs["texts"], strict=True))


# ---- The same results ----


def compare(bench: Bench, name: str) -> Json:
    say(f"  {name}")
    test = write_rows(bench, "test", COMPARED_ROWS)
    request = RECIPE | {
        "name": name,
        "dropout": 0,
        "batch": COMPARED_BATCH,
        "source_tokens": 160,
        "scores": True,
    }
    request |= {
        "training": str(write_rows(bench, "train", COMPARED_STEPS * COMPARED_BATCH)),
        "test": str(test),
    }
    bench.train([*arguments(request | {"rate": 0}), *settings("trainer.train_steps=1")])
    ours = write(bench, test)
    bench.train(arguments(request))
    theirs = run_json(peer(bench, "write,train", request))
    return {
        "outputs": float(np.abs(np.divide(ours["scores"], theirs["scores"]) - 1).max()),
        "losses": float(np.abs(np.divide(step_losses(bench), theirs["losses"]) - 1).max()),
        "texts": same_texts(ours, theirs),
        "version": theirs["version"],
    }


def measure_results(bench: Bench) -> Json:
    models = {name: compare(bench, name) for name in MODELS}
    return {"models": models, "circumstances": circumstances(bench, [models[MODELS[0]]["version"]])}


def render_results(results: Json) -> str:
    rows = [
        [
            f"`{name}`",
            *(
                cell
                for key, target in (("outputs", OUTPUT_TARGET), ("losses", LOSS_TARGET))
                for cell in (f"{found[key]:.1e}", verdict(f"{target:.0e}", found[key] < target))
            ),
            verdict(f"{found['texts']} of {COMPARED_ROWS}", found["texts"] == COMPARED_ROWS),
        ]
        for name, found in results["models"].items()
    ]
    header = [
        "Model",
        "Log-probabilities differ by",
        "Target",
        f"{COMPARED_STEPS} losses differ by",
        "Target",
        "Same greedy texts",
    ]
    return f"{results['circumstances']}\n\n{table(header, rows)}"


# ---- Speed, memory and ROUGE ----


def rouge_l(texts: list[str]) -> float:
    """In points, against the best of each paper's summaries."""
    scorer, pairs = RougeScorer(["rougeL"]), zip(papers("test", len(texts)), texts, strict=True)
    return 100 * float(
        np.mean([scorer.score_multi(paper["target"], text)["rougeL"].fmeasure for paper, text in pairs])
    )


def time_beams(bench: Bench, request: Json) -> list[float]:
    """With the weights that each side has trained."""
    test = write_rows(bench, "test", BEAM_ROWS)
    described = bench.run_folder / "model/model.json"
    model = json.loads(described.read_text())
    model["config"]["output_features"][0]["decoder"]["beam_width"] = BEAMS
    described.write_text(json.dumps(model))
    theirs = run_json(peer(bench, "write", request | {"test": str(test), "beams": BEAMS}))
    return [write(bench, test)["writing_seconds"], theirs["writing_seconds"]]


def measure_fine_tuning(bench: Bench) -> Json:
    test = write_rows(bench, "test", TEST_ROWS)
    request = RECIPE | {"name": MODELS[0], "dropout": 0.1, "test": str(test)}
    request["training"] = str(write_rows(bench, "train", TRAINING_ROWS))
    run([bench.etude, "download", MODELS[0], "--quiet"])
    say("  training")
    ours = observe(bench, bench.train_command(arguments(request)))
    theirs = observe(bench, peer(bench, "train", request))
    say("  writing")
    request["weights"] = str(bench.work / "peer")
    written = [write(bench, test), run_json(peer(bench, "write", request))]
    return {
        "step": [step_seconds(ours), theirs["seconds_per_step"]],
        "bytes": [ours["resident_bytes"], theirs["resident_bytes"]],
        "greedy": [side["writing_seconds"] for side in written],
        "beams": time_beams(bench, request),
        "rouge": [rouge_l(side["texts"]) for side in written],
        "circumstances": circumstances(bench, [theirs["version"]]),
    }


def render_fine_tuning(results: Json) -> str:
    def speed(label: str, key: str, target: float) -> list[str]:
        ours, theirs = results[key]
        return [
            label,
            f"{ours:.2f}",
            f"{theirs:.2f}",
            f"{theirs / ours:.1f} times as fast",
            verdict(f"{target}", theirs / ours >= target),
        ]

    memory, rouge = results["bytes"], results["rouge"]
    share, lead = memory[0] / memory[1], rouge[0] - rouge[1]
    rows = [
        speed("Seconds for a step", "step", SPEED_TARGET),
        [
            "Peak memory of training (MiB)",
            *(f"{value / 2**20:,.0f}" for value in memory),
            f"{share:.0%}",
            verdict(f"{MEMORY_TARGET:.0%}", share <= MEMORY_TARGET),
        ],
        speed(f"Seconds for {TEST_ROWS} greedy summaries", "greedy", WRITING_TARGET),
        speed(f"Seconds for {BEAM_ROWS} with {BEAMS} beams", "beams", WRITING_TARGET),
        [
            f"ROUGE-L after {TRAINING_ROWS} rows",
            *(f"{value:.1f}" for value in rouge),
            f"{lead:+.1f}",
            verdict(f"within {ROUGE_TARGET}", lead >= -ROUGE_TARGET),
        ],
    ]
    header = ["T5-small on SciTLDR", "Etude", "transformers", "Compared", "Target"]
    return f"{results['circumstances']}\n\n{table(header, rows)}"


# ---- A search ----


def follow(command: Command, until: Path | None = None) -> int:
    """The study's peak of memory. It is killed once `until` exists."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as study:
        while study.poll() is None:
            peak = max(peak, held_bytes(study.pid))
            if until and until.exists():
                study.kill()
                return peak
            time.sleep(0.1)
        if study.returncode != 0 or until:
            raise BenchError(f"etude ended with status {study.returncode}:\n{study.communicate()[1]}")
    return peak


def measure_search(bench: Bench) -> Json:
    data: Command = [write_rows(bench, "train", 16), "--validation", write_rows(bench, "dev", 16)]
    fixed = settings(
        "hyperopt.parameters={trainer.learning_rate: {space: loguniform, lower: 0.0001, upper: 0.001}}"
    )
    options = ["--trials", "2", "--jobs", "2", "--memory-limit", f"{SEARCH_BYTES:.0f}"]
    command = tune_command(bench, [*data, "-c", EXAMPLE, *fixed, *options])
    first = follow(command, until=bench.work / "study/trials/2/latest.ckpt")
    second = follow([*command, "--resume"])
    statuses = [trial["status"] for trial in trials(bench)]
    return {"bytes": max(first, second), "statuses": statuses, "circumstances": circumstances(bench, [])}


def render_search(results: Json) -> str:
    peak, done = results["bytes"], results["statuses"].count("completed")
    rows = [
        [
            "Peak memory of all processes (GB)",
            f"{peak / 1e9:.2f}",
            verdict(f"{SEARCH_BYTES / 1e9:.0f}", peak <= SEARCH_BYTES),
        ],
        ["Trials completed after a kill", f"{done}", verdict("2", done == 2)],
    ]
    header = ["Two fine-tunes of T5-small at once", "Etude", "Target"]
    return f"{results['circumstances']}\n\n{table(header, rows)}"


PARTS = {
    "t5_results": (measure_results, render_results),
    "t5_fine_tuning": (measure_fine_tuning, render_fine_tuning),
    "t5_search": (measure_search, render_search),
}
