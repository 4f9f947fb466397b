"""Makes seeds for each libFuzzer target and runs it.

Arguments: the etude command, the fuzz program, seconds for each target (0: a short run of fixed length and
seed), and the targets (default: all). An input that fails is left beside the fuzz program.
"""

import gzip
import hashlib
import io
import json
import os
import runpy
import sqlite3
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

from samples import write_samples

CONFIG = """
input_features:
  - {name: n, type: numerical, preprocessing: &p {normalization: quantile}}
  - {name: c, type: category, encoder: dense, embedding_size: 2}
  - {name: v, type: vector}
output_features: [{name: y, type: binary}, {name: m, type: number, preprocessing: *p}]
combiner: {type: concat, fc_layers: [{fc_size: 2, norm: batch}]}
training:
  epochs: 1
  optimizer: {type: sgd}
"""
ASSIGNMENTS = [
    "trainer.optimizer={type: adamw, betas: [0.9, 0.99]}",
    "n.encoder.type=dense",
    "input_features.0.name='z'",
]
TABLE = 'n,c,v,y,m\n1.5,"a,""b",1 2,yes,1\n-2e3,é,"[3, 4]",no,2\nNA,"x\ny",,no,3\n007,a,5 6,yes,4\n'
ON_SAMPLES = ["model", "checkpoint", "pretrained", "report", "study"]
# Inputs in the short run, fewer where each takes long.
SHORT_RUNS = {"cell": 50_000, "safetensors": 5000} | dict.fromkeys(ON_SAMPLES, 40)
# The command line's parser prints each complaint.
FLAGS = {"arguments": ["-close_fd_mask=2"]}


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def image_files():
    picture = Image.fromarray(np.arange(16 * 12 * 3, dtype="u1").reshape(16, 12, 3))
    exif = Image.Exif()
    exif[0x112] = 6
    return [
        saved(picture.save, "JPEG", exif=exif),
        saved(picture.convert("CMYK").save, "JPEG", progressive=True),
        *(saved(picture.convert(mode).save, "PNG") for mode in ("1", "LA", "RGBA")),
        saved(picture.quantize(4).save, "PNG", transparency=0),
    ]


def tokenizer_files():
    tiny = runpy.run_path(str(Path(__file__).parents[1] / "cli/tiny_tokenizers.py"))
    kinds = [tiny["word_piece"](), tiny["unigram"]({"é": "e"}), tiny["byte_pairs"]()]
    return [json.dumps(kind, ensure_ascii=False) for kind in kinds]


def compact(document):
    return json.dumps(document, separators=(",", ":")).encode()


def with_open_length(weights):
    """As write_weights takes it, so that the header may change its length."""
    end = 8 + int.from_bytes(weights[:8], "little")
    return bytes(8) + weights[8:end].rstrip() + b"\n" + weights[end:]


def study_rows(path):
    def parsed(cell):
        return json.loads(cell) if isinstance(cell, str) and cell.startswith("{") else cell

    with closing(sqlite3.connect(path)) as book:
        # Never committed. The target's study has no data to identify it.
        book.execute("DELETE FROM about WHERE key = 'identity'")
        rows = [
            row for table in ("about", "trials", "scores") for row in book.execute(f"SELECT * FROM {table}")
        ]
    return b"\n".join(compact([parsed(cell) for cell in row]) for row in rows)


def content_of(path):
    """In the form that its target takes."""
    content = path.read_bytes()
    if path.suffix == ".ckpt":
        identity, position = struct.unpack_from("<2Q", content, 24)
        return content[72:][:identity] + b"\n" + content[72 + identity :][:position]
    readers = {
        ".json": lambda: compact(json.loads(content)),
        ".safetensors": lambda: with_open_length(content),
        ".db": lambda: study_rows(path),
    }
    return readers.get(path.suffix, lambda: content)()


def sample_files(samples, *patterns):
    paths = [path for pattern in patterns for path in sorted(samples.glob(pattern))]
    return [f"{path.relative_to(samples)}\n".encode() + content_of(path) for path in paths]


def hub_replies():
    commit = f"X-Repo-Commit: {'a' * 40}\n"
    absent = f"HTTP/1.1 404\n{commit}X-Error-Code: EntryNotFound\n\n"
    index, body = '{"weight_map":{"w":"one.safetensors"}}', "weights"

    def small(text, etag):
        head = f'HTTP/1.1 200\n{commit}ETag: W/"{etag}"\nContent-Length: {len(text)}\n\n'
        return [head, head + text]

    config = small("{}", hashlib.sha1(b"blob 2\0{}").hexdigest())
    linked = f'X-Linked-Etag: "{hashlib.sha256(body.encode()).hexdigest()}"\nX-Linked-Size: {len(body)}\n'
    moved = f"HTTP/1.1 302\n{commit}{linked}Location: https://store.invalid/w\n\n"
    cut_short = [moved, moved, f"HTTP/1.1 200\n\n{body[:3]}", moved, f"HTTP/1.1 206\n\n{body[3:]}"]
    return [
        "\f".join([*config, *cut_short, *4 * [absent]]),
        "\f".join([*config, absent, *small(index, "index"), *small(body, "shard"), *4 * [absent]]),
        "HTTP/1.1 429\nRetry-After: 3\n\n\fHTTP/1.1 403\nX-Error-Code: GatedRepo\n\n",
    ]


def make_seeds(samples):
    x = np.arange(12).reshape(3, 2, 2)
    kinds = [
        x.astype("u1"),
        np.asfortranarray(x / 7),
        x[:, 0, 0].astype(">f2"),
        np.array(["a", "é"]),
        x[0, 0] << 60,
    ]
    row = '{"a": 1.5, "b": {"c": "x\\u00e9\\ud83d\\ude00\\n"}, "v": [1, [2, 3]], "s": ["p", {"q": null}]}'
    return {
        "csv": [
            TABLE,
            TABLE.encode("utf-16"),
            gzip.compress(TABLE.encode("cp1252"), mtime=0),
            b"\x28\xb5\x2f\xfd\x20\x08\x41\0\0a,b\n1,2\n",
            "Title\r\n\r\nd;n;;n\r\n--;--;;--\r\n4.3.24;1,5;;1.000\r\nx;-;;3%\r\nd;n;;n\r\nTotal;3;;4\r\n",
            "sep=|\n1|2.5|e\u0301\n2|3.5|é\n",
            '1  2.5 a\n2 \t3.5 "b c"\n',
        ],
        "json": [f'{row}\n{{"a": NaN, "z": true}}\n', f"[\n {row},\n {row}\n]", '{"a": {"0": 1}}'],
        "array": [
            *(saved(np.save, array) for array in kinds),
            *(saved(save, x=x, y=x[:, 0, 0]) for save in (np.savez, np.savez_compressed)),
            b"\0\0\x08\x02\0\0\0\2\0\0\0\3abcdef",
            b"\0\0\x0d\x01\0\0\0\2abcdefgh",
        ],
        "image": image_files(),
        "tokenizer": tokenizer_files(),
        "lines": ["a b\r\n1\n\nc d\n2\n\n\n"],
        "cell": [
            "-12.50",
            "0.30000000000000004",
            "(1,234.5 €)",
            "1e-22",
            "2024-03-04T10:20:30.5+01:00",
            "March 4, 2024 1:02 pm",
            "4.3.24",
            "[1, 'a\\u00e9', 2]",
        ],
        "arrow": [
            f'{schema}\n0123\x80\x01\xff{{"é'
            for schema in (
                "5 +s\n0 b b\n0 e e\n0 L l\n0 d:9,2,64 d\n0 tDm t",
                "4 +s\n0 tsu:+01:00 a\n0 tdD b\n0 ttn c\n0 n n",
                "3 +s\nD c c\n0 u\n0 vu v\n1 +w:2 w\n1 +w:3\n0 f",
                "2 +s\n1 +l l\n2 +s\n0 U k\n0 g v\n1 +s s\n1 +vL v\n0 b",
            )
        ],
        "config": [
            CONFIG,
            (samples / "study/run/best/config.yaml").read_bytes(),
            *((samples / name / "config.yaml").read_bytes() for name in ("table", "sequences", "study")),
            *(f"{CONFIG}\f{assignment}" for assignment in ASSIGNMENTS),
        ],
        "arguments": [
            line.replace(" ", "\n")
            for line in (
                "train a.csv b.csv --target=y --time-limit 1.5m --memory-limit 4.5GiB --seed 3 -o run --json",
                "compare a b --fail-above 10%",
                "plan a.csv --latency 20us --bandwidth 10Gbit",
                "tune -c c.yaml -- program --rate={rate} {{name}} -d {deep} {sizes} loss=0.5",
            )
        ],
        "hub": hub_replies(),
        "safetensors": [
            (samples / "images/run/model/model.safetensors").read_bytes(),
            *(
                with_open_length(safetensors.numpy.save({"w": x.astype(kind), "v": x}))
                for kind in ("f4", "f2")
            ),
            with_open_length(safetensors.numpy.save({"w": x.astype("f4")})),
        ],
        "model": sample_files(
            samples, "*/run/model/model.json", "*/run/ensemble.json", "*/run/*_6/model.json"
        ),
        "checkpoint": [
            (samples / "study/run/best/checkpoints/latest.ckpt").read_bytes(),
            *sample_files(samples, *(f"{name}/run/checkpoints/*" for name in ("table", "sequences", "bert"))),
            *sample_files(samples, "images/run/*.json*", "images/run/logs/validation/*"),
        ],
        "pretrained": sample_files(samples, "*/base/*.json", "bert/base/*.safetensors"),
        "report": sample_files(
            samples, *(f"{name}/run/*.json*" for name in ("table", "sequences", "profile", "study"))
        ),
        "study": sample_files(samples, "study/config.yaml", "study/messages", "study/run/study.db"),
    }


def fuzz(program, target, seeds, seconds, folder):
    def run(*arguments, **variables):
        options = [*FLAGS.get(target, []), "-timeout=20", f"-artifact_prefix={program.parent}/{target}-"]
        environment = os.environ | {"ETUDE_FUZZ_TARGET": target} | variables
        done = subprocess.run(
            [program, *options, *arguments], cwd=folder, env=environment, capture_output=True
        )
        lines = done.stderr.decode(errors="replace").splitlines()
        if done.returncode or not variables:
            print(f"{target}:", "\n".join(lines[-80:] if done.returncode else lines[-1:]), flush=True)
        return done.returncode == 0

    (folder / "corpus").mkdir(parents=True)
    paths = [folder / f"corpus/{number}" for number in range(len(seeds))]
    for path, seed in zip(paths, seeds, strict=True):
        path.write_bytes(seed.encode() if isinstance(seed, str) else seed)
    if target in ON_SAMPLES and not run(*paths, ETUDE_FUZZ_STRICT="1"):
        return False
    if seconds:
        return run("corpus", f"-max_total_time={seconds}")
    return run("corpus", f"-runs={SHORT_RUNS.get(target, 1000)}", "-seed=1")


def main(etude, program, seconds, *targets):
    etude, program = Path(etude).resolve(), Path(program).resolve()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        folder = Path(name)
        write_samples(etude, folder / "samples")
        seeds = make_seeds(folder / "samples")
        jobs = [
            pool.submit(fuzz, program, target, seeds[target], int(seconds), folder / target)
            for target in targets or seeds
        ]
        return not all(job.result() for job in jobs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
