"""Any program as a trial."""

import contextlib
import json
import sqlite3
import sys
from pathlib import Path

import pytest
import yaml

from studies import HYPERBAND, assert_all_end, grid, section, trials, tune
from support import ROOT, etude, refused, room_for, start, wait_until


def shell(script, search, *words):
    Path("space.yaml").write_text(yaml.safe_dump({"hyperopt": search}))
    return ["-c", "space.yaml", "--", "sh", "-c", script, "sh", *words]


@pytest.mark.large
def test_the_example_is_paused_and_continued():
    words = [
        word
        for name in ("rate", "momentum", "folder", "done", "epochs")
        for word in (f"--{name}", f"{{{name}}}")
    ]
    example = ROOT / "examples/search/program"
    tune("-c", f"{example}.yaml", "--trials", 9, "--", sys.executable, "-S", f"{example}.py", *words)
    assert sorted(trial["epochs"] for trial in trials()) == [1] * 6 + [3] * 2 + [9]
    for trial in trials():
        x, velocity, losses = 0, 0, []
        for _ in range(trial["epochs"]):
            velocity = trial["params"].get("momentum", 0) * velocity - trial["params"]["rate"] * 2 * (x - 3)
            x += velocity
            losses.append((x - 3) ** 2)
        assert trial["score"] == pytest.approx(min(losses), rel=1e-9)
        assert Path(f"study/trials/{trial['id']}/output.txt").read_text().count("loss=") == trial["epochs"]
    assert len(list(Path("study/best").iterdir())) == trials()[0]["epochs"]
    assert len(list(Path("study/trials").glob("*/files"))) == 1


def test_a_full_disk_stops_the_study_and_fails_no_trial():
    search = section(grid(rate=[0.1]), metric="loss")
    arguments = shell("head -c 300000 /dev/zero; echo; echo loss=$1", search, "{rate}")
    assert "output.txt: File too large" in etude("tune", *arguments, status=1, **room_for(250_000)).stderr
    tune("--resume", *arguments)
    assert [trial["status"] for trial in trials()] == ["completed"]


def test_values_are_arguments_and_never_meet_a_shell():
    text = "a b; $(touch planted) 'c' {rate}"
    search = section(grid(text=[text], rate=[0.1]), metric="val_acc", goal="maximize")
    script = """printf '%s\\n' "$@" >"$1/seen"
        echo '{"val_acc": 0.7, "my_val_acc": 9}'; printf 'acc=5 val_acc = 0.5'"""
    tune(*shell(script, search, "{folder}", "{text}", "--rate={rate}", "{{rate}}", "{'a': 1}"))
    assert Path("study/best/seen").read_text().splitlines()[1:] == [text, "--rate=0.1", "{rate}", "{'a': 1}"]
    assert not Path("planted").exists()
    assert (trials()[0]["score"], trials()[0]["epochs"]) == (0.7, 2)


@pytest.mark.large
@pytest.mark.parametrize(("goal", "order"), [("minimize", [0.2, 0.3, 0.4]), ("maximize", [0.4, 0.3, 0.2])])
def test_programs_that_diverge_crash_or_hang_come_last(goal, order):
    commands = [f"echo loss={value}" for value in ("nan", 0.4, 0.2, 0.3)]
    commands += ["echo loss=0; echo no such layer >&2; exit 3", "kill -KILL $$", "true", "sleep 99"]
    tune(
        "--jobs",
        8,
        *shell(
            'eval "$1"',
            section(grid(command=commands), goal=goal, executor={"trial_timeout_s": 3}),
            "{command}",
        ),
    )
    assert [trial["score"] for trial in trials()] == order + [None] * 5
    causes = ["diverged", "status 3: no such layer", "signal 9", "printed no line", "hung"]
    reasons = {trial["params"]["command"]: trial["reason"] for trial in trials()[3:]}
    for cause, command in zip(causes, [commands[0], *commands[4:]], strict=True):
        assert cause in reasons[command]


@pytest.mark.parametrize("scheduler", [HYPERBAND, HYPERBAND | {"type": "asha"}], ids=["hyperband", "asha"])
def test_a_program_that_knows_no_budget_is_stopped(scheduler):
    search = section(grid(x=list(range(1, 10))), scheduler)
    tune("--jobs", 1, *shell('sleep 99 & echo $! >>pids; while :; do echo "loss: $1"; done', search, "{x}"))
    assert (trials()[0]["score"], trials()[0]["epochs"]) == (1, 9)
    assert trials()[-1]["status"] == "pruned"
    assert_all_end([int(word) for word in Path("pids").read_text().split()])


def test_a_killed_study_leaves_no_program_and_resumes():
    script = (
        'test -e pids && echo "loss=$1" && exit; sleep 99 & echo $$ $! >pids.part; mv pids.part pids; wait'
    )
    arguments = ["--resume", *shell(script, section(grid(x=[7])), "{x}")]
    with start("tune", *arguments) as process:
        wait_until(Path("pids").exists, process)
        process.kill()
    assert_all_end([int(word) for word in Path("pids").read_text().split()])
    assert tune(*arguments)["status"] == "completed"
    assert json.loads(Path("study/summary.json").read_text())["leaders"][0]["score"] == 7


def test_a_program_whose_last_score_was_heard_is_not_run_again():
    search = section(grid(x=[7]), HYPERBAND | {"type": "asha"})
    arguments = ["--resume", *shell('echo >>runs; while :; do echo "loss=$1"; done', search, "{x}", "{done}")]
    tune(*arguments)
    with contextlib.closing(sqlite3.connect("study/study.db")) as book, book:
        book.execute("UPDATE trials SET status = 'running'")  # as a kill right after that score leaves it
    tune(*arguments)
    assert (trials()[0]["status"], Path("runs").read_text()) == ("completed", "\n")


def test_the_end_of_a_long_line_is_read():
    tune(*shell('printf "loss=9 %0200000d loss=%s\\n" 0 "$1"', section(grid(x=[7])), "{x}"))
    assert trials()[0]["score"] == 7


def test_a_command_that_cannot_work_is_refused():
    search = section(grid(rate=[1]))
    assert "{rat} stands for nothing" in refused("tune", *shell("true", search, "{rat}"))
    assert "never see it" in refused("tune", *shell("true", search))
    assert "scheduler" in refused("tune", *shell("true", search, "{rate}", "{epochs}"))
    assert "--ensemble" in refused("tune", "--ensemble", *shell("true", search, "{rate}"))
    assert not Path("study").exists()
