"""Ludwig's hyperopt on the config that Etude ran, for as many epochs as fit into the task's time."""

from searches import TASK, WORK, finish, start_ray


def main() -> None:
    start_ray()
    import ludwig
    import pandas as pd
    from ludwig.hyperopt.run import hyperopt
    from ludwig.utils.data_utils import load_yaml

    config = load_yaml(TASK["config"]) | TASK["features"]
    config["trainer"] |= {"epochs": TASK["max_t"]}
    config["hyperopt"] = {
        "parameters": config["hyperopt"]["parameters"]
        | {"combiner.num_fc_layers": {"space": "randint", "lower": 1, "upper": 4}},
        "executor": {
            "type": "ray",
            "num_samples": len(TASK["trials"]),
            "time_budget_s": TASK["ludwig_seconds"],
            "scheduler": {"type": "async_hyperband", "max_t": TASK["max_t"], "reduction_factor": 3},
        },
    }
    frame = pd.read_csv(TASK["data"], names=[f"column_{n}" for n in range(1, 16)], skipinitialspace=True)
    parts = {f"{split}_set": frame.iloc[rows] for split, rows in TASK["rows"].items()}
    results = hyperopt(
        config,
        **parts,
        output_directory=str(WORK),
        backend="local",
        skip_save_log=True,
        hyperopt_log_verbosity=0,
    )
    trials = results.experiment_analysis.results_df.dropna(subset="training_iteration")
    curves = results.ordered_trials[0].training_stats
    losses = curves["validation"]["combined"]["loss"]
    score = curves["test"]["column_15"]["accuracy_micro"][losses.index(min(losses))]
    finish(f"Ludwig {ludwig.__version__}", int(trials["training_iteration"].sum()), len(trials), float(score))


if __name__ == "__main__":
    main()
