"""The token ids and decoded texts of real tokenizers, against the `tokenizers` package's, and their speed."""

import csv
import gzip
import json
import time
from pathlib import Path

from tokenizers import Tokenizer, set_max_threads

from commands import Json, run, run_json, say
from harness import Bench, Part, dataset
from page import Block, Row, Table, at_most

MODELS = (
    "distilbert/distilbert-base-uncased",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-t5/t5-small",
    "google/flan-t5-small",
)
# Control characters, accents, Greek, Cyrillic, punctuation, kana, ideographs, Hangul, wide forms and emoji.
BLOCKS = (
    (1, 0x500),
    (0x1E00, 0x2070),
    (0x3000, 0x3100),
    (0x4E00, 0xA000),
    (0xAC00, 0xD7A4),
    (0xFF00, 0x10000),
    (0x1F300, 0x1F650),
)


def read_column(path: Path, delimiter: str, quoting: bool) -> list[str]:
    with path.open(newline="", encoding="utf-8") as file:
        rows = csv.DictReader(
            file, delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
        )
        return [row["text"] for row in rows]


def read_texts() -> list[str]:
    texts = [f"Na{chr(code)}ve e{chr(code) * 2} {chr(code)}" for block in BLOCKS for code in range(*block)]
    texts += [unit * count for unit in ("-", "0", "ha", " ") for count in range(40)]
    for path in sorted(dataset("sst2").glob("*.tsv")):
        texts += read_column(path, "\t", quoting=False)
    for path in sorted(dataset("banking77").glob("*.csv")):
        texts += read_column(path, ",", quoting=True)
    for path in sorted(dataset("multi30k").glob("*.gz")):
        texts += gzip.decompress(path.read_bytes()).decode().split("\n")
    for path in sorted(dataset("scitldr").glob("*.jsonl")):
        for paper in map(json.loads, path.read_bytes().splitlines()):
            texts += [" ".join(paper["source"]), *paper["target"]]
    return texts


def compare(bench: Bench, path: Path, texts: list[str]) -> Json:
    file = bench.work / "texts"
    file.write_bytes("".join(f"{text}\0" for text in texts).encode())
    seconds, *ours = map(json.loads, run([bench.build / "tokenize", path, file]).rstrip().split("\n"))
    start = time.perf_counter()
    tokenizer = Tokenizer.from_file(path).compile()
    loaded = time.perf_counter()
    encodings = tokenizer.encode_batch(texts, padding=None, truncation=None)
    theirs = [loaded - start, time.perf_counter() - loaded]
    ids = [list(encoding.ids) for encoding in encodings]
    decoded = map(tokenizer.decode, ids)
    return {
        "other_ids": [text for text, own, truth in zip(texts, ours, ids, strict=True) if own[0] != truth],
        "other_texts": [
            text for text, own, truth in zip(texts, ours, decoded, strict=True) if own[1] != truth
        ],
        "seconds": {"etude": seconds, "tokenizers": theirs},
    }


def measure(bench: Bench) -> Json:
    set_max_threads(1)
    texts = read_texts()
    models = {}
    for name in MODELS:
        say(f"  {name}")
        folder = run_json([bench.etude, "download", name, "--json", "--quiet"])["folder"]
        models[name] = compare(bench, Path(folder, "tokenizer.json"), texts)
    size = sum(len(text.encode()) for text in texts)
    return {"models": models, "texts": len(texts), "bytes": size}


def render(results: Json) -> list[Block]:
    def row(name: str, found: Json) -> Row:
        seconds = found["seconds"].values()
        loads = ", ".join(f"{load * 1e3:.0f}" for load, _ in seconds)
        speeds = ", ".join(f"{results['bytes'] / 1e6 / split:.1f}" for _, split in seconds)
        subject = f"Of {results['texts']:,} texts and for each of {len(MODELS)} tokenizers, those"
        ids = at_most(f"{subject} with other ids", len(found["other_ids"]), 0, "{}")
        decoded = at_most(f"{subject} decoded otherwise", len(found["other_texts"]), 0, "{}")
        return [f"`{name}`", loads, speeds, ids, decoded]

    header = [
        f"{results['texts']:,} texts",
        "Loading (ms): Etude, `tokenizers`",
        "MB/s on one thread: Etude, `tokenizers`",
        "Texts with other ids",
        "Decoded otherwise",
    ]
    return [Table(header, (row(*item) for item in results["models"].items()))]


PARTS = {"tokenizers": Part(measure, render)}
