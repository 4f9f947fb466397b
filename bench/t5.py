"""T5 on SciTLDR beside transformers: the same results, speed, memory and ROUGE, and a search in 4 GB."""

import json
from pathlib import Path

import numpy as np
from rouge_score.rouge_scorer import RougeScorer
from tokenizers import Tokenizer

from commands import BenchError, Command, Json, held_bytes, run_gauged, run_json, say, timed, watched
from harness import ROOT, THREADS, Bench, Needs, Part, dataset, read_csv, settings
from page import Block, Rate, Row, Table, all_of, at_least, at_most
from peer import peer_command
from pretrained import agreement, speed_row, step_losses, training_figures, training_rows

MODELS = ["google-t5/t5-small", "google/flan-t5-small"]
EXAMPLE = ROOT / "examples/pretrained/scitldr.yaml"
RECIPE: Json = {"prefix": "summarize: ", "source_tokens": 256, "target_tokens": 64, "batch": 8, "rate": 3e-4}
PEER_BATCH = 32  # for writing
COMPARED_STEPS, COMPARED_BATCH, COMPARED_ROWS = 10, 2, 8
TRAINING_ROWS, TEST_ROWS, BEAM_ROWS, BEAMS = 240, 256, 64, 4
WRITING_TARGET, ROUGE_TARGET, SEARCH_BYTES = 2.5, 1, 4e9
PAUSE = 0.1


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


def peer(task: str, request: Json) -> Command:
    usual = {"threads": THREADS, "writing_batch": PEER_BATCH}
    return [*peer_command("torch", "torch_t5.py"), task, json.dumps(usual | request)]


def write(bench: Bench, data: Path) -> Json:
    """The time is the whole process's."""
    done = timed(bench.predict_command(data))
    rows = read_csv(done.output)
    return {
        "writing_seconds": done.seconds,
        "texts": [row["target_predictions"] for row in rows],
        "scores": [float(row["target_log_probability"]) for row in rows],
    }


# ---- The same results ----


def compare(bench: Bench, name: str) -> Json:
    say(f"  {name}")
    test = write_rows(bench, "test", COMPARED_ROWS)
    request = RECIPE | {"name": name, "dropout": 0, "batch": COMPARED_BATCH, "source_tokens": 160}
    request |= {
        "training": str(write_rows(bench, "train", COMPARED_STEPS * COMPARED_BATCH)),
        "test": str(test),
    }
    bench.train([*arguments(request | {"rate": 0}), *settings("trainer.train_steps=1")])
    ours = write(bench, test)
    bench.train(arguments(request))
    theirs = run_json(peer("compare", request))
    return {
        "outputs": float(np.abs(np.divide(ours["scores"], theirs["scores"]) - 1).max()),
        "losses": float(np.abs(np.divide(step_losses(bench), theirs["losses"]) - 1).max()),
        "texts": [mine == other for mine, other in zip(ours["texts"], theirs["texts"], strict=True)],
        "version": theirs["version"],
    }


def measure_results(bench: Bench) -> Json:
    models = {name: compare(bench, name) for name in MODELS}
    return {"models": models, "versions": [models[MODELS[0]]["version"]]}


def render_results(results: Json) -> list[Block]:
    family = "T5-small, Flan-T5-small"
    rows: list[Row] = [
        [*agreement(family, name, found), all_of(f"{family}: the same greedy texts", found["texts"])]
        for name, found in results["models"].items()
    ]
    header = [
        "Model",
        "Log-probabilities differ by",
        f"{COMPARED_STEPS} losses differ by",
        "Same greedy texts",
    ]
    return [Table(header, rows)]


# ---- Speed, memory and ROUGE ----


def rouge_l(texts: list[str]) -> float:
    """In points, against the best of each paper's summaries."""
    scorer, pairs = RougeScorer(["rougeL"]), zip(papers("test", len(texts)), texts, strict=True)
    return 100 * float(
        np.mean([scorer.score_multi(paper["target"], text)["rougeL"].fmeasure for paper, text in pairs])
    )


def writing_flops(folder: str, data: Path, summaries: list[str]) -> int:
    """Of the products with T5-small's weights: six layers of 512 and 2,048 on each side."""
    sources = [f"{RECIPE['prefix']}{json.loads(line)['source']}" for line in data.read_text().splitlines()]
    tokenizer = Tokenizer.from_file(Path(folder, "tokenizer.json")).compile()

    def tokens(texts: list[str], limit: str) -> int:
        encodings = tokenizer.encode_batch(texts, padding=None, truncation=None)
        return sum(min(len(encoding.ids), RECIPE[limit]) for encoding in encodings)

    square, feed = 512 * 512, 2 * 512 * 2048
    layers = 6 * (6 * square + feed)  # a source token meets the decoder's key and value weights too
    written = tokens(summaries, "target_tokens")
    return 2 * (layers * (tokens(sources, "source_tokens") + written) + 512 * 32128 * written)


def measure_fine_tuning(bench: Bench) -> Json:
    test, few = write_rows(bench, "test", TEST_ROWS), write_rows(bench, "test", BEAM_ROWS)
    request = RECIPE | {"name": MODELS[0], "dropout": 0.1, "test": str(test), "few": str(few), "beams": BEAMS}
    request["training"] = str(write_rows(bench, "train", TRAINING_ROWS))
    folder = run_json([bench.etude, "download", MODELS[0], "--json", "--quiet"])["folder"]
    ours, greedy = bench.train(arguments(request)), write(bench, test)
    described = bench.run_folder / "model/model.json"
    model = json.loads(described.read_text())
    model["config"]["output_features"][0]["decoder"]["beam_width"] = BEAMS
    described.write_text(json.dumps(model))
    beams, theirs = write(bench, few), run_json(peer("time", request))
    return training_figures(ours, theirs) | {
        "greedy": [side["writing_seconds"] for side in (greedy, theirs["greedy"])],
        "beams": [side["writing_seconds"] for side in (beams, theirs["beams"])],
        "rouge": [rouge_l(side["texts"]) for side in (greedy, theirs["greedy"])],
        "writing_flops": writing_flops(folder, test, greedy["texts"]),
    }


def render_fine_tuning(results: Json) -> list[Block]:
    rouge, training, greedy = results["rouge"], "Fine-tuning T5-small", "T5-small's greedy generation"
    lead = at_least(
        "T5-small's lead in ROUGE-L over transformers", rouge[0] - rouge[1], -ROUGE_TARGET, "{:+.1f}"
    )
    rows: list[Row] = [
        *training_rows(training, results),
        speed_row(f"Seconds for {TEST_ROWS} greedy summaries", greedy, results["greedy"], WRITING_TARGET),
        speed_row(
            f"Seconds for {BEAM_ROWS} with {BEAMS} beams",
            "T5-small's beam search",
            results["beams"],
            WRITING_TARGET,
        ),
        [f"ROUGE-L after {TRAINING_ROWS} rows", *(f"{value:.1f}" for value in rouge), lead],
    ]
    return [
        Table(["T5-small on SciTLDR", "Etude", "transformers", "Compared"], rows),
        Rate(training, results["flop_rate"]),
        Rate(greedy, results["writing_flops"] / results["greedy"][0]),
    ]


# ---- A search ----


def peak_until(command: Command, mark: Path) -> int:
    """The study's peak of memory. It is killed once `mark` exists."""
    peak = 0
    with watched(command, PAUSE) as looks:
        for pid in looks:
            peak = max(peak, held_bytes(pid))
            if mark.exists():
                return peak
    raise BenchError(f"the study ended without writing {mark}")


def measure_search(bench: Bench) -> Json:
    data: Command = [write_rows(bench, "train", 16), "--validation", write_rows(bench, "dev", 16)]
    fixed = settings(
        "hyperopt.parameters={trainer.learning_rate: {space: loguniform, lower: 0.0001, upper: 0.001}}"
    )
    options = ["--trials", "2", "--jobs", "2", "--memory-limit", f"{SEARCH_BYTES:.0f}"]
    command = bench.tune_command([*data, "-c", EXAMPLE, *fixed, *options])
    first = peak_until(command, bench.study / "trials/2/latest.ckpt")
    second = run_gauged([*command, "--resume"], held_bytes, PAUSE)["bytes"]
    return {"bytes": max(first, second), "statuses": [trial["status"] for trial in bench.trials()]}


def render_search(results: Json) -> list[Block]:
    subject = "Two fine-tunes of T5-small at once"
    peak = at_most(f"{subject}: peak memory", results["bytes"] / 1e9, SEARCH_BYTES / 1e9, "{:.2f} GB")
    done = all_of(
        f"{subject}: completed after a kill", (status == "completed" for status in results["statuses"])
    )
    return [
        Table(
            [subject, "Etude"],
            [["Peak memory of all processes", peak], ["Trials completed after a kill", done]],
        )
    ]


PARTS = {
    "t5_results": Part(measure_results, render_results, Needs.LITTLE),
    "t5_fine_tuning": Part(measure_fine_tuning, render_fine_tuning),
    "t5_search": Part(measure_search, render_search, Needs.LITTLE),
}
