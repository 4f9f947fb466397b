"""Progress and reports, with IPython's display replaced by a recorder."""

import sys
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest

import etude
from samples import QUICK, fruit


@pytest.fixture
def screens(monkeypatch):
    """Each state of the cell's output."""
    shown = []
    output = SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/plain"]))
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=None),
        display=SimpleNamespace(display=lambda bundle, raw, display_id: output),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setenv("TERM", "xterm-color")
    return shown


def test_the_bar_is_redrawn_in_place(screens):
    etude.train(fruit(), "ripe", QUICK)
    (status,) = [line for line in screens[-1].splitlines() if line.startswith("epoch")]
    assert status.startswith("epoch 6/6 [==========")
    assert not any("\x1b" in screen or "\r" in screen for screen in screens)


def test_a_leaderboard_replaces_the_last_even_if_cut_anywhere(screens):
    from etude._notebook import Screen

    screen = Screen()
    for (
        character
    ) in "note\n\r\x1b[1mlong line\x1b[K\r\nb\r\nc\r\n\x1b[J\x1b[3A\rnew\x1b[K\r\nd\r\n\x1b[J\x1b[2A":
        screen.write(character)
    assert screens[-1] == "note\nnew\nd"


def test_a_run_is_shown_as_its_report():
    run, tags = etude.train(fruit(), "ripe", QUICK, quiet=True), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(run._repr_html_())
    ((tag, attributes),) = tags
    assert (tag, attributes["srcdoc"]) == ("iframe", run.report().read_text())
