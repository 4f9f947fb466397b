"""The configs under examples/ train as their comments say."""

import numpy as np
import pytest

from support import ROOT, each_step, fruit, train, write_table


def examples(kind):
    return sorted((ROOT / "examples" / kind).glob("*.yaml"))


def stem(path):
    return path.stem


@pytest.mark.large
@pytest.mark.parametrize("config", examples("tables"), ids=stem)
def test_an_example_for_tables_learns(config):
    summary = train(
        write_table("data.csv", fruit()), "--target", "ripe", "-c", config, "--set", "trainer.epochs=8"
    )
    assert summary["metrics"]["test"]["ripe"]["roc_auc"] > 0.9


ROWS = 40
RANDOM = np.random.default_rng(0)
LABELS = np.arange(ROWS) % 2


def sentences(words):
    """Each row draws on its label's half of the words."""
    halves = np.reshape(words.split(), (2, -1))
    return [" ".join(RANDOM.choice(halves[label], RANDOM.integers(5, 12))) for label in LABELS]


def text_task(name):
    first = sentences("the a cat dog sat ran on in one two birds fish fly swim over under")
    second = sentences("der ein Hund lief auf dem die zwei Fische schwimmen unter Wasser")
    if name.endswith("translation"):
        return [write_table("data.csv", {"en": first, "de": second})]
    data = write_table("data.csv", {"first": first, "second": second, "label": LABELS})
    if name == "pairs":
        return [data]
    return [data, "--target", "label", "--set", "input_features=[{name: first, type: text}]"]


def signal_task(name):
    signal = RANDOM.normal(size=(ROWS, 100, 3)) + LABELS[:, None, None]
    if name != "spectra":
        np.savez("data.npz", left=signal, right=-signal, y=signal.mean(axis=(1, 2)))
        return ["data.npz", "--target", "y"]
    columns = {f"absorbance_{step}": signal[:, step, 0] for step in range(100)}
    columns |= {f"principal_component_{step}": signal[:, step, 1] for step in range(5)}
    return [write_table("data.csv", columns | {"fat": signal.mean(axis=(1, 2))})]


def image_task(name):
    pixels = (RANDOM.integers(0, 128, (8, 32, 32, 3)) + 127 * LABELS[:8, None, None, None]).astype(np.uint8)
    np.savez("data.npz", image=pixels, label=LABELS[:8], mask=pixels[..., 0] // 128)
    if name == "small_cnn":
        np.savez("data.npz", image=pixels, label=LABELS[:8])
        return ["data.npz", "--target", "label"]
    size = [f"input_features.image.preprocessing.{side}=32" for side in ("height", "width")]
    return ["data.npz", "--set", size[0], "--set", size[1], "--set", "trainer.batch_size=8"]


TASKS = {"text": text_task, "signals": signal_task, "images": image_task}


@pytest.mark.large
@pytest.mark.parametrize("config", [path for kind in TASKS for path in examples(kind)], ids=stem)
def test_an_example_of_a_network_lowers_its_loss(config):
    settings = ["--set", "trainer.epochs=6", "--set", "preprocessing.split.probabilities=[1, 0, 0]"]
    train(*TASKS[config.parent.name](config.stem), "-c", config, *settings)
    losses = each_step("combined/step_loss")
    assert losses[-1] < losses[0]
