"""The planned bytes and ops of each example. Run this file to record them anew, after a deliberate change."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

import checkpoints
from support import ROOT, etude, write_table
from test_t5 import t5

RECORD = Path(__file__).with_suffix(".json")
EXAMPLES = sorted(path for path in ROOT.glob("examples/*/*.yaml") if path.stem != "program")
# A tiny checkpoint of the same architecture stands in for each pretrained one, under the input of this name.
STAND_INS = {
    "flowers": (checkpoints.timm_resnet18, "image"),
    "frozen": (checkpoints.headless_bert, "text"),
    "scitldr": (t5, "source"),
    "sst2": (checkpoints.distilbert, "text"),
}
ON_DEVICE = ("weights", "optimizer", "activations", "scratch")


def name_of(example):
    return f"{example.parent.name}/{example.stem}"


def counting(*shape):
    """Varied values that no library's random numbers can change."""
    return (np.arange(np.prod(shape)) * 7919 % 251).reshape(shape)


def texts(rows, shift):
    return [" ".join(f"w{(row * 31 + at * shift) % 97}" for at in range(5 + row % 9)) for row in range(rows)]


def pretrained_task(name, rows, labels):
    write_checkpoint, column = STAND_INS[name]
    shutil.rmtree("base", ignore_errors=True)
    write_checkpoint()
    base = ["--set", f"{column}.encoder.pretrained_model_name_or_path=base"]
    if column != "image":
        columns = {column: texts(rows, 3), "label": labels, "target": texts(rows, 5)}
        return [write_table("data.csv", columns), *base]
    np.savez("data.npz", image=counting(rows, 32, 32, 3).astype(np.uint8), label=labels)
    return ["data.npz", *base]


def task(example, rows):
    """Writes data for the example, and gives the arguments that train it."""
    kind, name, labels = example.parent.name, example.stem, np.arange(rows) % 3 // 2
    if kind == "pretrained":
        return pretrained_task(name, rows, labels)
    if kind == "search":  # planned without its parameters
        kind = {"mlp": "tables", "branches": "signals"}[name]
    if kind == "tables":
        columns = {f"x{at}": counting(rows, 4)[:, at] / 7 for at in range(4)}
        columns |= {"kind": [f"k{row % 5}" for row in range(rows)], "y": labels}
        return [write_table("data.csv", columns), "--target", "y"]
    if name.endswith("translation"):
        return [write_table("data.csv", {"en": texts(rows, 3), "de": texts(rows, 5)})]
    if name == "pairs":
        return [write_table("data.csv", {"first": texts(rows, 3), "second": texts(rows, 5), "label": labels})]
    if kind == "text":
        data = write_table("data.csv", {"words": texts(rows, 3), "label": labels})
        return [data, "--target", "label", "--set", "input_features=[{name: words, type: text}]"]
    signal = counting(rows, 100, 3) / 100
    if name == "spectra":
        columns = {f"absorbance_{step}": signal[:, step, 0] for step in range(100)}
        columns |= {f"principal_component_{step}": signal[:, step, 1] for step in range(5)}
        return [write_table("data.csv", columns | {"fat": signal[:, 0, 2]})]
    if kind == "signals":
        np.savez("data.npz", left=signal, right=-signal, y=signal[:, 0, 0] + 0.01 * labels)
        return ["data.npz", "--target", "y"]
    pixels = counting(rows, 32, 32, 3).astype(np.uint8)
    masks = {"mask": pixels[..., 0] // 128} if name in ("segnet", "unet") else {"label": labels}
    np.savez("data.npz", image=pixels, **masks)
    return ["data.npz", *(["--target", "label"] if name == "small_cnn" else [])]


def planned(example):
    """The same on every machine. A run that is refused is described, and takes neither memory nor time."""
    arguments = [*task(example, 48), "-c", example, "--threads", 1, "--memory-limit", 1, "--json"]
    done = etude("plan", *arguments, status=2, env=os.environ | {"ETUDE_ISA": "portable"})
    assert done.stdout, done.stderr
    plan = json.loads(done.stdout)
    sizes = {f"{part} bytes": plan["memory"]["parts"][part] for part in ON_DEVICE}
    for name, op in sorted(plan["ops"].items()):
        sizes |= {f"op {name} count": op["count"], f"op {name} bytes": op["bytes"]}
    return sizes


def growth(recorded, now):
    return [
        f"{name}: {recorded.get(name, 0):,} -> {size:,}"
        for name, size in now.items()
        if size > recorded.get(name, 0)
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["ETUDE_CACHE"] = folder
        record = {name_of(example): planned(example) for example in EXAMPLES}
    RECORD.write_text(json.dumps(record, indent=1) + "\n")
