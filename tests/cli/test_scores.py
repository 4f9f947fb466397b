"""The scores of generated text and of masks, against the packages that define them and against NumPy."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from PIL import Image
from rouge_score.rouge_scorer import RougeScorer

from support import etude, evaluate, floats, history, parse_table, predict, train, write_config, write_table

ROUGES = ["rouge1", "rouge2", "rougeL"]
GENERATED = {"bleu", *ROUGES}
SMALL = {"type": "generator", "embedding_size": 8}
TEXTS = [
    'A man\'s T-shirt says "3.5, or 1,000-2,000..." in the the street.',
    "Zwei Männer &amp; ein Hund (groß) laufen\u2003über die Straße,,5 <skipped>",
    "the cat sat on the mat with a well-\nknown hat",
    "¿",
]
ANSWERS = [
    ['A man\'s shirt says "3.5, or 1,000 - 2,000..." in the street .', "the the the man's T-shirt says so"],
    ["Zwei Männer & ein Hund laufen über die Straße, ,5", "Ein Hund (groß) &quot;läuft&quot; über 5."],
    ["The cat sat on a mat with a wellknown hat", "on the mat the cat sat, with the hat on and on"],
    ["nothing alike", "¿"],
]


def write_rows(path, targets, repeats=1):
    rows = [{"x": f"k{index}", "y": target} for index, target in enumerate(targets)] * repeats
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def reciting_task(tokenizer, texts, **trainer):
    output = {"type": "text", "preprocessing": {"tokenizer": tokenizer}, "decoder": SMALL}
    trainer = {"epochs": 12, "batch_size": 8, "learning_rate": 0.05} | trainer
    config = write_config({"x": "category"}, {"y": output}, trainer=trainer)
    data = write_rows("data.jsonl", texts, 8)
    return [data, "--validation", write_rows("validation.jsonl", texts), "-c", config]


def test_bleu_and_rouge_equal_their_packages():
    train(*reciting_task("untokenized", TEXTS))
    assert predict("run", "validation.jsonl")["y_predictions"] == TEXTS
    scorer = RougeScorer(ROUGES)
    firsts = [answers[:1] for answers in ANSWERS]
    smoothed = [["in the garden a man's hat"], ["Zwei Männer"], ["a cat sat"], ["no"]]
    for answers in (ANSWERS, firsts, smoothed, [[text * 2] for text in TEXTS]):
        scores = evaluate("run", write_rows("answers.jsonl", answers))["y"]
        expected = sacrebleu.corpus_bleu(TEXTS, [list(each) for each in zip(*answers, strict=True)])
        assert scores["bleu"] == pytest.approx(expected.score, rel=1e-9)
        rows = [scorer.score_multi(own, text) for own, text in zip(answers, TEXTS, strict=True)]
        for name in ROUGES:
            assert scores[name] == pytest.approx(np.mean([row[name].fmeasure for row in rows]), rel=1e-9)


def test_text_is_generated_only_where_it_is_wanted():
    texts = ["Yes, it is (so).", "No, it isn't!"]
    metrics = train(*reciting_task("space_punct", texts, epochs=25))["metrics"]
    assert not GENERATED & {*metrics["training"]["y"], *history()[-1]["metrics"]["validation"]["y"]}
    scores = metrics["validation"]["y"]
    assert scores["bleu"] == pytest.approx(100)
    assert scores["token_accuracy"] == scores["sequence_accuracy"] == 1
    assert scores["perplexity"] == pytest.approx(np.exp(scores["loss"]))
    table = predict("run", "validation.jsonl")
    assert table["y_predictions"] == texts
    assert -floats(table["y_log_probability"]).sum() == pytest.approx(scores["loss"] * 17, rel=1e-2, abs=1e-4)

    scores = evaluate("run", write_rows("other.jsonl", [texts[0], "No, it isn't?", None]))["y"]
    assert (scores["rows"], scores["sequence_accuracy"]) == (2, 0.5)

    train(*reciting_task("space_punct", texts, epochs=1, validation_metric="bleu"), "-o", "watched")
    assert set(history("watched")[-1]["metrics"]["validation"]["y"]) >= GENERATED


def write_scenes(count, folders=("a", "b")):
    """Bright pixels are class 1, those of the first row class 2, and the last column is not labelled."""
    random = np.random.default_rng(0)
    table, masks = {"image": [], "mask": []}, []
    for index in range(count):
        folder = Path(folders[index % len(folders)])
        folder.mkdir(exist_ok=True)
        pixels = random.integers(0, 256, (8, 12), np.uint8)
        mask = (pixels > 128).astype(np.uint8)
        mask[0], mask[:, -1] = 2, 3
        for column, values, name in (("image", pixels, ""), ("mask", mask, "_mask")):
            table[column].append(str(folder / f"{index // len(folders)}{name}.png"))
            Image.fromarray(values).save(table[column][-1])
        masks.append(mask)
    return table, np.array(masks)


def test_mask_scores_follow_from_the_files_that_are_written():
    table, masks = write_scenes(12)
    inputs = {"image": {"type": "image", "encoder": {"type": "unet", "stack_depth": 1, "out_channels": 4}}}
    outputs = {"mask": {"type": "image", "preprocessing": {"ignore_class": 3}}}
    config = write_config(inputs, outputs, layers=(), trainer={"batch_size": 4, "eval_batch_size": 5})
    train(write_table("data.csv", table), "-c", config)
    table["mask"][1] = ""
    write_table("data.csv", table)
    etude("predict", "run", "data.csv", "-o", "out.csv")
    paths = parse_table(Path("out.csv").read_text())["mask_predictions"]
    assert paths[:3] == [f"out_mask_predictions/{name}.png" for name in ("0", "0_2", "1")]
    predicted = np.array([Image.open(path) for path in paths])
    counted = masks != 3
    counted[1] = False
    predicted, masks = predicted[counted], masks[counted]
    scores = evaluate("run", "data.csv")["mask"]
    overlaps = [
        np.sum((predicted == c) & (masks == c)) / np.sum((predicted == c) | (masks == c)) for c in range(3)
    ]
    assert scores["rows"] == 11
    assert scores["accuracy"] == pytest.approx(np.mean(predicted == masks))
    assert scores["mean_iou"] == pytest.approx(np.mean(overlaps))
    assert predict("run", "data.csv")["mask_predictions"][0] == "mask_predictions/0.png"


def test_masks_beside_a_caption_score_the_same_in_any_batch():
    table, _ = write_scenes(10)
    table = {name: paths * 7 for name, paths in table.items()} | {"caption": ["a b", "c"] * 35}
    inputs = {"image": {"type": "image", "encoder": {"type": "unet", "stack_depth": 1, "out_channels": 4}}}
    outputs = {"mask": "image", "caption": {"type": "text", "decoder": SMALL | {"state_size": 4}}}
    config = write_config(inputs, outputs, layers=(), trainer={"epochs": 1, "eval_batch_size": 100})
    train(write_table("data.csv", table), "-c", config)
    few = evaluate("run", write_table("few.csv", {name: cells[:10] for name, cells in table.items()}))
    every = evaluate("run", "data.csv")
    for output in outputs:
        assert every[output]["loss"] == pytest.approx(few[output]["loss"], rel=1e-5)


@pytest.mark.large
def test_a_costly_training_split_is_scored_on_a_sample():
    data = write_table("data.csv", {"x": np.linspace(0, 1, 40000), "y": np.linspace(0, 1, 40000)})
    split = {"split": {"probabilities": [0.99, 0.01, 0]}}
    config = write_config(
        {"x": "number"}, {"y": "number"}, (1700, 1700), {"train_steps": 1}, preprocessing=split
    )
    done = etude("train", data, "-c", config, "--json")
    summary = json.loads(done.stdout)
    scored = summary["metrics"]["training"]["y"]["rows"]
    assert 30000 < scored < summary["rows"]["training"]
    assert f"a sample, {scored} of" in done.stderr


def test_a_saved_model_scores_text_and_images_without_its_training_data():
    random = np.random.default_rng(1)
    pictures = write_scenes(10, ["pictures"])[0]["image"]
    words = ["good", "bad", "very", "not", "film", "plot", ",", "!"]

    def rows(count, extra=()):
        return {
            "size": random.normal(500, 100, count).round(1).tolist(),
            "colour": random.choice(["red", "green", *extra], count).tolist(),
            "review": [
                " ".join(random.choice([*words, *extra], random.integers(1, 12))) for _ in range(count)
            ],
            "picture": random.choice(pictures, count).tolist(),
            "y": random.normal(10, 1, count).round(2).tolist(),
        }

    review = {
        "type": "parallel_cnn",
        "embedding_size": 4,
        "num_filters": 4,
        "fc_layers": [{"output_size": 4}],
    }
    picture = {
        "type": "stacked_cnn",
        "conv_layers": [{"out_channels": 2}],
        "conv_norm": "batch",
        "output_size": 4,
    }
    inputs = {
        "size": "number",
        "colour": "category",
        "review": {"type": "text", "encoder": review},
        "picture": {"type": "image", "encoder": picture},
    }
    new = rows(1001, ["unseen"])
    config = write_config(inputs, {"y": "number"}, trainer={"epochs": 1})
    summary = train(write_table("data.csv", rows(64)), "--test", write_table("new.csv", new), "-c", config)
    shutil.move("run/model", "model")
    for folder in ("run", "cache"):
        shutil.rmtree(folder)
    Path("data.csv").unlink()
    assert evaluate("model", "new.csv")["y"] == pytest.approx(summary["metrics"]["test"]["y"], rel=1e-5)
    among = floats(predict("model", "new.csv")["y_predictions"])
    for row in (0, 1000):
        alone = write_table("one.csv", {name: [cells[row]] for name, cells in new.items() if name != "y"})
        assert floats(predict("model", alone)["y_predictions"]) == pytest.approx([among[row]], rel=1e-5)
    assert np.std(among) > 0
