"""The best values that Optuna's TPE finds for the JSON argument's problems, one trial at a time."""

import json
import math
import sys
import warnings
from typing import Any

import optuna

SET_UPS: list[dict[str, Any]] = [{}, {"multivariate": True, "group": True}]


def search(problem: dict[str, Any], trials: int, sampler: optuna.samplers.BaseSampler) -> float:
    formula = compile(problem["formula"], "formula", "eval")

    def objective(trial: optuna.Trial) -> float:
        values: dict[str, Any] = {}
        for name, parameter in problem["parameters"].items():
            if any(values.get(parent) != value for parent, value in parameter.get("when", {}).items()):
                continue
            if "categories" in parameter:
                values[name] = trial.suggest_categorical(name, parameter["categories"])
            else:
                values[name] = trial.suggest_float(name, parameter["lower"], parameter["upper"])
        return float(
            eval(
                formula, {"exp": math.exp, "cos": math.cos}, dict.fromkeys(problem["parameters"], 0) | values
            )
        )

    study = optuna.create_study(sampler=sampler)
    study.optimize(objective, n_trials=trials)
    return float(study.best_value)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    task = json.loads(sys.argv[1])
    regrets = {
        name: [
            [
                search(problem, task["trials"], optuna.samplers.TPESampler(seed=seed, **set_up))
                for seed in range(task["seeds"])
            ]
            for set_up in SET_UPS
        ]
        for name, problem in task["problems"].items()
    }
    print(json.dumps({"version": f"Optuna {optuna.__version__}", "regrets": regrets}))
