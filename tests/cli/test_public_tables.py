"""Published tables train as they are, with a target and nothing else."""

import json
import os
from pathlib import Path

import pytest

from support import ROOT, etude, predict

FOLDER = Path(os.environ.get("ETUDE_TEST_DATA") or ROOT.parent / "shared/data").resolve()

# The least test score after a few epochs: well above that of a constant.
TABLES = [
    ("adult/adult.data", "column_15", "roc_auc", 0.89),
    ("adult/adult.test", "column_15", "roc_auc", 0.89),
    ("california_housing/housing.csv", "median_house_value", "r2", 0.65),
    ("titanic/train.csv", "Survived", "roc_auc", 0.75),
    ("wine_quality/winequality-red.csv", "quality", "r2", 0.15),
    ("wine_quality/winequality-white.csv", "quality", "r2", 0.2),
    ("telco_churn/Telco-Customer-Churn.csv", "Churn", "roc_auc", 0.8),
    ("bike_sharing/hour.csv", "cnt", "r2", 0.95),
    ("penguins/penguins.csv", "species", "accuracy", 0.8),
    ("penguins/penguins_raw.csv", "Species", "accuracy", 0.8),
    ("tecator/tecator.csv", "fat", "r2", 0.3),
    ("etth1/ETTh1.csv", "OT", "r2", 0.8),
]


@pytest.mark.large
@pytest.mark.parametrize(("name", "target", "metric", "least"), TABLES)
def test_a_target_is_enough(name, target, metric, least):
    data = FOLDER / name
    if not data.exists():
        pytest.skip(f"{name} is absent; ETUDE_TEST_DATA names the folder of data sets")
    epochs = 2 if data.stat().st_size > 500_000 else 6
    done = etude("train", data, "--target", target, "--set", f"trainer.epochs={epochs}", "--json")
    summary = json.loads(done.stdout)
    assert summary["metrics"]["test"][target][metric] > least
    assert ("warning" in done.stderr) == (target == "cnt")
    if target == "cnt":
        assert "linear function of the inputs 'casual', 'registered', which" in done.stderr
    assert len(predict("run", data)[f"{target}_predictions"]) == sum(summary["rows"].values())
