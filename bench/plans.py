"""What `etude plan` says beside what runs take."""

from commands import Command, Json, run_json, say
from harness import MIB, THREADS, Bench, Part, step_seconds
from models import WIDE, mlp_task
from page import Block, Goal, Row, Table, at_most, within
from workloads import CNN, LSTM, SEGNET, TRANSFORMER, prepare

PLANNED = "MLP, CNN, SegNet, LSTM, transformer"


def plan_and_train(bench: Bench, arguments: Command) -> Json:
    plan = run_json([bench.etude, "plan", *arguments, "--threads", str(THREADS), "--json", "--quiet"])
    summary = bench.train(arguments)
    return {
        "planned_bytes": plan["memory"]["planned_bytes"],
        "peak_bytes": summary["memory"]["peak_bytes"],
        "packing": plan["peak"]["arena_bytes"] / plan["peak"]["alive_bytes"] - 1,
        "expected_step": plan["seconds"]["step"],
        "step": step_seconds(summary),
    }


def measure(bench: Bench) -> Json:
    models = {WIDE.label: plan_and_train(bench, mlp_task(bench, WIDE, 3))}
    for workload in (CNN, SEGNET, LSTM, TRANSFORMER):
        say(f"  {workload.label}")
        models[workload.label] = plan_and_train(bench, prepare(workload, bench.work).arguments)
    return {"models": models}


def row(label: str, model: Json) -> Row:
    peak, excess = model["peak_bytes"], model["planned_bytes"] - model["peak_bytes"]
    covers = 0 <= excess <= max(0.1 * peak, 16e6)
    return [
        label,
        f"{peak / MIB:,.0f}",
        Goal(f"{PLANNED}: planned over peak MiB", f"{excess / MIB:+,.0f}", "0 to 10% or 16 MB", covers),
        at_most(f"{PLANNED}: arena over bytes alive", model["packing"], 0.05, "{:.1%}"),
        f"{1e3 * model['step']:,.1f}",
        within(f"{PLANNED}: error of the expected step", model["expected_step"] / model["step"] - 1, 0.25),
    ]


def render(results: Json) -> list[Block]:
    header = [
        "Model",
        "Peak (MiB)",
        "Planned over it",
        "Arena over bytes alive",
        "Step (ms)",
        "Expected over it",
    ]
    return [Table(header, (row(*item) for item in results["models"].items()))]


PARTS = {"plans": Part(measure, render)}
