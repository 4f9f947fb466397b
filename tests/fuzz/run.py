"""Makes seeds for each libFuzzer target and runs it.

Arguments: the etude command, the fuzz program, seconds for each target (0: a short run of fixed length and
seed), and the targets (default: all). An input that fails is left beside the fuzz program.
"""

import gzip
import io
import json
import os
import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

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
TABLE = 'n,c,v,y,m\n1.5,"a,""b",1 2,yes,1\n-2e3,é,"[3, 4]",no,2\nNA,"x\ny",,no,3\n007,a,5 6,yes,4\n'
# Inputs in the short run, fewer where each takes long.
SHORT_RUNS = {"cell": 50_000, "safetensors": 5000, "config": 1500, "model": 400, "set": 500}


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


def trained_files(etude, folder):
    (folder / "data.csv").write_text(TABLE + TABLE.partition("\n")[2] * 9, encoding="utf-8")
    (folder / "config.yaml").write_text(CONFIG)
    command = [etude, "train", "data.csv", "-c", "config.yaml", "--quiet"]
    subprocess.run(
        command, cwd=folder, env=os.environ | {"ETUDE_CACHE": "cache"}, check=True, stdout=subprocess.DEVNULL
    )
    return {path.name: path.read_bytes() for path in (folder / "run").rglob("*") if path.is_file()}


def make_seeds(run):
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
        "numpy": [
            *(saved(np.save, array) for array in kinds),
            *(saved(save, x=x, y=x[:, 0, 0]) for save in (np.savez, np.savez_compressed)),
        ],
        "idx": [b"\0\0\x08\x02\0\0\0\2\0\0\0\3abcdef", b"\0\0\x0d\x01\0\0\0\2abcdefgh"],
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
        "config": [CONFIG, run["config.yaml"]],
        "set": [
            "trainer.optimizer={type: adamw, betas: [0.9, 0.99]}",
            "x.encoder.type=dense",
            "input_features.0.name='z'",
        ],
        "safetensors": [run["model.safetensors"], safetensors.numpy.save({"w": x.astype("f4")})],
        "model": [run["model.json"]],
        "checkpoint": [run["latest.ckpt"]],
    }


def fuzz(program, target, seeds, seconds, folder):
    (folder / "corpus").mkdir(parents=True)
    for number, seed in enumerate(seeds):
        (folder / f"corpus/{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
    length = (
        [f"-max_total_time={seconds}"] if seconds else [f"-runs={SHORT_RUNS.get(target, 1000)}", "-seed=1"]
    )
    command = [program, "corpus", *length, "-timeout=20", f"-artifact_prefix={program.parent}/{target}-"]
    environment = os.environ | {"ETUDE_FUZZ_TARGET": target}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace"
    )
    lines = done.stderr.splitlines()
    print(f"{target}:", "\n".join(lines[-80:] if done.returncode else lines[-1:]), flush=True)
    return done.returncode == 0


def main(etude, program, seconds, *targets):
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        folder = Path(name)
        seeds = make_seeds(trained_files(Path(etude).resolve(), folder))
        jobs = [
            pool.submit(fuzz, Path(program).resolve(), target, seeds[target], int(seconds), folder / target)
            for target in targets or seeds
        ]
        return not all(job.result() for job in jobs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
