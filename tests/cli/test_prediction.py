"""A saved model stands alone, and prediction files are matched by name."""

import ctypes
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from support import LIBRARY, etude, floats, fruit, fruit_task, parse_table, predict, train, write_table


def inputs_of(table, rows=slice(None)):
    return {name: table[name][rows] for name in ("size", "colour")}


def predict_through_library(model, data):
    library = ctypes.CDLL(LIBRARY)
    library.etude_context_new.restype = ctypes.c_void_p
    library.etude_error.restype = ctypes.c_char_p
    context = ctypes.c_void_p(library.etude_context_new())
    options = json.dumps({"model": model, "data": data, "output": "library.csv"})
    assert library.etude_predict(context, options.encode()) == 0, library.etude_error(context)
    library.etude_context_free(context)
    return parse_table(Path("library.csv").read_text())


@pytest.mark.parametrize("predictor", [predict, predict_through_library], ids=["command", "library"])
def test_a_moved_model_scores_a_row_alike_alone_and_among_others(predictor):
    table = fruit(1000)
    write_table("data.csv", inputs_of(table) | {"price": table["price"]})
    summary = train("data.csv", "--validation", "data.csv", "--target", "price", "--set", "trainer.epochs=2")
    shutil.move("run/model", "shipped")
    for folder in ("run", "cache"):
        shutil.rmtree(folder)
    Path("data.csv").unlink()

    crowd = floats(predictor("shipped", write_table("crowd.csv", inputs_of(table)))["price_predictions"])
    reported = summary["metrics"]["validation"]["price"]["mean_absolute_error"]
    assert np.abs(crowd - table["price"]).mean() == pytest.approx(reported, rel=1e-5)
    alone = predictor("shipped", write_table("alone.csv", inputs_of(table, slice(617, 618))))
    assert floats(alone["price_predictions"]) == pytest.approx([crowd[617]], rel=1e-5)


def test_unseen_categories_share_the_unknown_value():
    train(*fruit_task())
    write_table("new.csv", {"size": [50] * 5, "colour": ["blue", "mauve", "red", "green", "yellow"]})
    blue, mauve, *known = predict("run", "new.csv")["ripe_probabilities_yes"]
    assert float(blue) == pytest.approx(float(mauve), rel=1e-5)
    assert blue not in known


def test_columns_match_by_name_and_every_row_gets_its_prediction():
    train(*fruit_task())
    table = fruit(30, seed=1)
    expected = predict("run", write_table("plain.csv", table))
    table["size"][7] = ""
    shuffled = {"colour": table["colour"], "extra": range(30), "id": table["id"], "size": table["size"]}
    predicted = predict("run", write_table("new.csv", shuffled), "--keep", "id")

    suffixes = ["predictions", "probability", "probabilities_no", "probabilities_yes"]
    assert set(predicted) == {"id", *(f"ripe_{suffix}" for suffix in suffixes)}
    assert predicted["id"] == table["id"]
    yes, no = floats(predicted["ripe_probabilities_yes"]), floats(predicted["ripe_probabilities_no"])
    assert np.delete(yes, 7) == pytest.approx(np.delete(floats(expected["ripe_probabilities_yes"]), 7))
    assert yes + no == pytest.approx(np.ones(30))
    assert floats(predicted["ripe_probability"]) == pytest.approx(np.maximum(yes, no))
    assert predicted["ripe_predictions"] == list(np.where(yes >= 0.5, "yes", "no"))


def test_predictions_of_a_split_carry_their_source_rows():
    train(*fruit_task())
    predicted = predict("run", "data.csv", "--split", "test", "--keep", "id")
    assert next(iter(predicted)) == "row"
    assert len(predicted["row"]) == 80
    assert predicted["id"] == [f"k{int(row) - 1}" for row in predicted["row"]]


def test_an_absent_input_is_refused_by_name():
    train(*fruit_task())
    done = etude(
        "predict", "run", write_table("new.csv", {"colour": ["red"], "id": ["k1"]}), "-o", "out.csv", status=2
    )
    assert "'size'" in done.stderr
    assert not Path("out.csv").exists()


def test_kept_text_cannot_run_in_a_spreadsheet_unless_asked():
    train(*fruit_task())
    notes = ["=1+1", "@SUM(A1)", "-5", "007"]
    write_table("new.csv", inputs_of(fruit(4)) | {"note": notes})
    assert predict("run", "new.csv", "--keep", "note")["note"] == ["'=1+1", "'@SUM(A1)", "-5", "007"]
    assert predict("run", "new.csv", "--keep", "note", "--exact-cells")["note"] == notes


def test_a_trained_model_takes_another_threshold_and_batch_but_no_other_shape():
    train(*fruit_task())
    usual = predict("run", "data.csv")
    strict = predict("run", "data.csv", "--set", "ripe.threshold=0.8", "--set", "trainer.eval_batch_size=7")
    assert strict["ripe_probabilities_yes"] == usual["ripe_probabilities_yes"]
    expected = np.where(floats(usual["ripe_probabilities_yes"]) >= 0.8, "yes", "no").tolist()
    assert strict["ripe_predictions"] == expected != usual["ripe_predictions"]
    for change in ("combiner.activation=tanh", "trainer.eval_batch_size=auto"):
        message = etude("predict", "run", "data.csv", "--set", change, status=2).stderr
        assert f"cannot change {change.split('=')[0]}" in message
