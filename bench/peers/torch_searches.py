"""The search of examples/search/mlp.yaml with PyTorch, under `optuna` or `ray`: a trial per core."""

import copy
import multiprocessing
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from searches import CORES, TASK, WORK, finish, start_ray

BATCH = 128
Arrays = dict[str, Any]
Params = dict[str, Any]


def build(params: Params, inputs: int) -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    for _ in range(params["layers"]):
        layers += [torch.nn.Linear(inputs, params["width"]), torch.nn.ReLU()]
        inputs = params["width"]
    return torch.nn.Sequential(*layers, torch.nn.Linear(inputs, 2))


def train(params: Params, arrays: Arrays, name: str) -> Iterator[float]:
    """Yields the best validation loss after each epoch, and keeps that epoch's weights."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    data = {key: torch.from_numpy(array) for key, array in arrays.items()}
    model = build(params, data["training_x"].shape[1])
    optimizer = torch.optim.Adam(model.parameters(), lr=params["rate"], fused=True)
    loss, best = torch.nn.functional.cross_entropy, float("inf")
    for _ in range(TASK["max_t"]):
        order = torch.randperm(len(data["training_x"]))
        for x, y in zip(
            *(data[key][order].split(BATCH) for key in ("training_x", "training_y")), strict=True
        ):
            optimizer.zero_grad()
            loss(model(x), y).backward()
            optimizer.step()
        with torch.inference_mode():
            score = float(loss(model(data["validation_x"]), data["validation_y"]))
        if score < best:
            best = score
            torch.save(copy.deepcopy(model.state_dict()), WORK / f"{name}.pt")
        yield best


def test_accuracy(params: Params, arrays: Arrays, name: str) -> float:
    model = build(params, arrays["test_x"].shape[1])
    model.load_state_dict(torch.load(WORK / f"{name}.pt"))
    return float((model(torch.from_numpy(arrays["test_x"])).argmax(1).numpy() == arrays["test_y"]).mean())


def with_optuna(arrays: Arrays) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)

    def open_study() -> optuna.Study:
        journal = optuna.storages.journal.JournalFileBackend(str(WORK / "journal"))
        return optuna.create_study(
            study_name="adult",
            storage=optuna.storages.JournalStorage(journal),
            sampler=optuna.samplers.RandomSampler(),
            pruner=optuna.pruners.HyperbandPruner(1, TASK["max_t"], 3),
            load_if_exists=True,
        )

    def objective(trial: optuna.Trial) -> float:
        trial.suggest_int("layers", 1, 3)
        trial.suggest_int("width", 32, 256, step=32)
        trial.suggest_float("rate", 1e-4, 1e-2, log=True)
        for epoch, score in enumerate(train(trial.params, arrays, str(trial.number)), 1):
            trial.report(score, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return score

    def work() -> None:
        enough = optuna.study.MaxTrialsCallback(len(TASK["trials"]), states=None)
        open_study().optimize(objective, callbacks=[enough])

    study = open_study()
    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(CORES)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    best, epochs = study.best_trial, sum(len(trial.intermediate_values) for trial in study.trials)
    version = f"Optuna {optuna.__version__} with PyTorch {torch.__version__}"
    finish(version, epochs, len(study.trials), test_accuracy(best.params, arrays, str(best.number)))


def with_ray(arrays: Arrays) -> None:
    """Ray's docs advise its asynchronous Hyperband, actors that are reused, and data in the object store."""
    start_ray()
    import ray
    from ray import tune

    def trial(params: Params, arrays: Arrays) -> None:
        name = tune.get_context().get_trial_id()
        for score in train(params, arrays, name):
            tune.report({"loss": score, "name": name})

    space = {
        "layers": tune.randint(1, 4),
        "width": tune.qrandint(32, 256, 32),
        "rate": tune.loguniform(1e-4, 1e-2),
    }
    scheduler = tune.schedulers.ASHAScheduler(max_t=TASK["max_t"], reduction_factor=3, brackets=4)
    results = tune.Tuner(
        tune.with_parameters(trial, arrays=arrays),
        param_space=space,
        tune_config=tune.TuneConfig(
            metric="loss", mode="min", scheduler=scheduler, num_samples=len(TASK["trials"]), reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=str(WORK), verbose=0),
    ).fit()
    best, epochs = results.get_best_result(), sum(result.metrics["training_iteration"] for result in results)
    version = f"Ray Tune {ray.__version__}"
    finish(version, epochs, len(results), test_accuracy(best.config, arrays, best.metrics["name"]))


if __name__ == "__main__":
    {"optuna": with_optuna, "ray": with_ray}[sys.argv[1]](dict(np.load(TASK["arrays"])))
