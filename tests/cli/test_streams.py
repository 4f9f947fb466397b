"""What goes to which stream, and what happens when a stream or the user gives up."""

import contextlib
import fcntl
import json
import os
import pty
import re
import signal
import struct
import termios
import time
from pathlib import Path

import pytest

from support import PATIENCE, etude, fruit, fruit_task, start, train, wait_until, weights, write_table


def test_results_go_to_standard_output_and_progress_to_standard_error():
    done = etude("train", *fruit_task())
    scores = json.loads(Path("run/summary.json").read_text())["metrics"]
    cells = " +".join(
        f"{scores[split]['ripe']['accuracy']:.4f}" for split in ("training", "validation", "test")
    )
    assert re.search(f"accuracy +{cells}\n", done.stdout)
    assert re.search("^epoch 3/3  train loss ", done.stderr, re.MULTILINE)
    assert "\x1b" not in done.stdout + done.stderr


def test_json_is_the_saved_summary_and_accounts_for_the_time():
    done = etude("train", *fruit_task(), "--json", "--quiet")
    summary = json.loads(done.stdout)
    assert done.stderr == ""
    assert summary == json.loads(Path("run/summary.json").read_text())
    assert (summary["status"], summary["epochs"], summary["steps"]) == ("completed", 3, 3 * 9)
    assert summary["rows"] == {"training": 280, "validation": 40, "test": 80}
    total = summary["seconds"].pop("total")
    assert sum(summary["seconds"].values()) == pytest.approx(total, rel=0.01)
    assert min(summary["memory"]["planned_bytes"], summary["memory"]["peak_bytes"]) > 1 << 20


def test_predictions_can_go_to_a_file():
    train(*fruit_task())
    result = json.loads(etude("predict", "run", "data.csv", "-o", "out.csv", "--json").stdout)
    text = Path("out.csv").read_text()
    assert text == etude("predict", "run", "data.csv").stdout
    assert result == {"rows": 400, "columns": text.splitlines()[0].split(","), "output": "out.csv"}


def shown_on_terminal(columns, **environment):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = start("train", *fruit_task(), stderr=terminal, env=os.environ | environment)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # a terminal's end of file
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert "\x1b" not in process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 0
    return shown.decode()


def test_a_terminal_gets_a_bar_that_fits():
    shown = shown_on_terminal(80, TERM="xterm", NO_COLOR="1")
    bars = re.findall("\r(epoch [^\x1b]*)\x1b\\[K", shown)
    assert re.match(r"epoch 3/3 \[=+\].*  val loss \d\.\d{4}  [\d,]+ rows/s  in ", bars[-1])
    assert max(map(len, bars)) < 80
    assert not re.search("\x1b\\[\\d+m", shown)


def test_a_dumb_terminal_gets_plain_lines():
    shown = shown_on_terminal(80, TERM="dumb")
    assert "epoch 3/3  train loss" in shown
    assert "\x1b" not in shown


def test_a_reader_that_leaves_causes_no_message():
    train(*fruit_task())
    with start("predict", "run", write_table("many.csv", fruit(20_000)), "--quiet") as process:
        assert process.stdout.readline().startswith("ripe_predictions")
        process.stdout.close()
        assert process.stderr.read() == ""
    assert process.returncode == 128 + signal.SIGPIPE


@pytest.mark.parametrize("line", ["predict run data.csv", "evaluate run data.csv --json", "--help"])
def test_a_result_that_cannot_be_written_is_a_failure(line):
    train(*fruit_task())
    with Path("/dev/full").open("w") as full:
        assert "No space left" in etude(*line.split(), stdout=full, status=1).stderr


def test_training_outlives_its_log():
    train(*fruit_task(), "-o", "expected")
    etude("train", *fruit_task(), stderr=None, preexec_fn=lambda: os.close(2))
    assert weights() == weights("expected")
    assert Path("run/metrics.jsonl").read_text() == Path("expected/metrics.jsonl").read_text()


def test_a_second_signal_ends_a_command_that_is_stuck():
    os.mkfifo("data.csv")
    writers = []

    def is_reading():
        with contextlib.suppress(OSError):
            writers.append(os.open("data.csv", os.O_WRONLY | os.O_NONBLOCK))
        return bool(writers)

    def ends_when_asked_again():
        process.send_signal(signal.SIGINT)
        time.sleep(0.2)
        return process.poll() is not None

    with start("train", "data.csv", "--target", "y") as process:
        wait_until(is_reading, process)
        ended = any(ends_when_asked_again() for _ in range(50))
        os.close(writers[0])
    assert ended
    assert process.returncode == 128 + signal.SIGINT
