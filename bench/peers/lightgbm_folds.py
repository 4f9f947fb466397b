"""LightGBM with native categories, on the folds and with any options that the JSON argument gives."""

import json
import sys
from typing import Any

import lightgbm
import pandas as pd
from sklearn import metrics


def score_fold(training_file: str, test_file: str, task: dict[str, Any]) -> dict[str, float]:
    parts = [
        pd.read_csv(path, sep=None, engine="python", na_values=[" "]) for path in (training_file, test_file)
    ]
    x = pd.concat(parts, ignore_index=True).drop(columns=task["identifiers"])
    y = x.pop(task["target"])
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    cut = len(parts[0])
    learner = lightgbm.LGBMRegressor if task["regression"] else lightgbm.LGBMClassifier
    model = learner(verbose=-1, **task.get("options", {})).fit(x[:cut], y[:cut])
    x, y = x[cut:], y[cut:]
    if task["regression"]:
        return {"root_mean_squared_error": metrics.root_mean_squared_error(y, model.predict(x))}
    scores = {"accuracy": metrics.accuracy_score(y, model.predict(x))}
    if len(model.classes_) == 2:
        scores["roc_auc"] = metrics.roc_auc_score(y == model.classes_[1], model.predict_proba(x)[:, 1])
    return scores


if __name__ == "__main__":
    task = json.loads(sys.argv[1])
    folds = [score_fold(training, test, task) for training, test in task["folds"]]
    print(json.dumps({"version": f"LightGBM {lightgbm.__version__}", "folds": folds}))
