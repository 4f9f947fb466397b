"""`etude compare`, mostly on a stored profile whose figures the tests change."""

import json
import shutil
from pathlib import Path

import pytest

from support import ROOT, etude, fruit_task, refused, train

STORED = ROOT / "tests/cli/fixtures/1/profile"


def variant(name, general=1, yardstick=1, sharing=1, op=1, noise=0.02, **fields):
    """`op` multiplies the time of the first layer's forward product, and `general` that of everything."""
    profile = json.loads((STORED / "profile.json").read_text()) | {"lost_seconds": 0} | fields
    for timing in [*profile["ops"], *profile["step"].values()]:
        chosen = (timing.get("layer"), timing.get("op")) == ("combiner.fc.0", "dense")
        timing |= {"quiet_seconds": timing["quiet_seconds"] * general * (op if chosen else 1), "noise": noise}
    profile["yardstick"] = {"gflops": 100 / yardstick, "instructions_per_second": 2e10 / yardstick / sharing}
    Path(name).write_text(json.dumps(profile))
    return name


def compare(before, after, status=0):
    return json.loads(etude("compare", before, after, "--fail-above", 10, "--json", status=status).stdout)


def changes(result):
    return result["ops"] + result["phases"] + result["memory"]


def test_a_stored_profile_opens_and_equals_itself():
    assert etude("compare", STORED, STORED).stdout.endswith("No change in time or memory beyond noise.\n")


@pytest.mark.parametrize("machine", [0.5, 1, 2])
def test_a_slower_op_is_the_only_row_however_fast_the_machine(machine):
    pair = variant("a"), variant("b", op=1.3, general=machine, yardstick=machine)
    (row,) = changes(compare(*pair, status=1))
    assert (row["layer"], row["op"], row["phase"]) == ("combiner.fc.0", "dense", "forward")
    assert row["change"] == pytest.approx(0.3)
    failed = etude("compare", *pair, "--fail-above", "25%", status=1)
    assert failed.stdout.splitlines()[1].split()[0] == "+30%"
    assert "the time of dense in combiner.fc.0 (forward) grew by 30%" in failed.stderr
    etude("compare", *pair, "--fail-above", 35)
    assert compare(*reversed(pair))["ops"][0]["change"] < 0


def test_a_margin_that_hides_a_change_is_stated():
    pair = variant("a"), variant("b", op=1.3, sharing=1.7)
    assert changes(compare(*pair)) == []
    assert "widens the margins for time by 53%" in etude("compare", *pair).stdout


def placed(name, passing, update=1, **changed):
    """With cores that pass so many GB a second, and an update that takes `update` times as long."""
    profile = json.loads(Path(variant(name, **changed)).read_text())
    profile["yardstick"]["passed_bytes_per_second"] = passing * 1e9
    added = profile["ops"][-1]["quiet_seconds"] * (update - 1)
    for timing in (profile["ops"][-1], profile["step"]["update"], profile["step"]["total"]):
        timing["quiet_seconds"] += added
    Path(name).write_text(json.dumps(profile))
    return name


def test_distant_cores_excuse_only_the_time_spent_waiting_for_memory():
    near = placed("near", 38)
    assert compare(near, placed("b", 30, update=2), status=1)["ops"][0]["op"] == "adam"
    far = placed("far", 12, update=2)
    assert changes(compare(near, far)) == changes(compare(far, near)) == []
    assert "passed data 3.2 times as slowly" in etude("compare", near, far).stdout
    (row,) = changes(compare(near, placed("b", 12, update=2, op=2), status=1))
    assert (row["layer"], row["op"]) == ("combiner.fc.0", "dense")


@pytest.mark.parametrize("threads", [1, 2])
def test_a_profile_times_the_passing_of_data_between_its_threads(threads):
    etude("profile", *fruit_task(threads=threads), "--threads", threads, "--steps", 1, "-o", "a")
    yardstick = json.loads(Path("a/profile.json").read_text())["yardstick"]
    assert (yardstick["passed_bytes_per_second"] > 0) == (threads > 1)


def test_a_failing_phase_names_the_op_behind_it_even_within_its_margin():
    before, after = variant("a"), variant("b", op=1.4)
    profile = json.loads(Path(after).read_text())
    slow = profile["ops"][0] | {"noise": 0.5}
    profile["ops"][0] = slow
    Path(after).write_text(json.dumps(profile))
    assert changes(compare(before, after)) == []
    profile["step"]["forward"]["quiet_seconds"] += slow["quiet_seconds"] * 0.4 / 1.4
    Path(after).write_text(json.dumps(profile))
    result = compare(before, after, status=1)
    assert [(row["layer"], row["op"]) for row in result["ops"]] == [("combiner.fc.0", "dense")]
    assert [row["name"] for row in result["phases"]] == ["forward"]


def test_a_general_slowdown_fails_unless_the_machine_explains_it():
    before = variant("a")
    assert "step" in [row["name"] for row in compare(before, variant("b", general=1.3), status=1)["phases"]]
    assert changes(compare(before, variant("b", general=1.3, yardstick=1.3))) == []
    assert compare(before, variant("b", general=1.7, yardstick=1.3), status=1)["machine"]["slowdown"] == 1.3
    assert changes(compare(before, variant("b", yardstick=0.5))) == []
    assert changes(compare(before, variant("b", general=1.5, op=1.2, sharing=2))) == []
    elsewhere = compare(before, variant("b", general=3, environment={"processor": "Other"}))
    assert changes(elsewhere) == []
    assert "Other" in [row["after"] for row in elsewhere["environment"]]


def test_noise_is_no_change():
    assert changes(compare(variant("a"), variant("b", op=1.3, noise=0.4))) == []
    assert changes(compare(variant("a"), variant("b", general=1.05))) == []


def test_a_wider_layer_comes_first_with_the_key_that_did_it():
    task = [*fruit_task(batch_size=128), "--set", "combiner.fc_layers=[{output_size: 8}, {output_size: 100}]"]
    etude("profile", *task, "--steps", 1, "-o", "a")
    etude("profile", *task, "--steps", 1, "-o", "b", "--set", "combiner.fc_layers.1.output_size=130")
    result = compare("a", "b", status=1)
    first = next(row for row in result["ops"] if row["unit"] == "bytes")
    assert (first["layer"], first["op"], first["change"]) == ("combiner.fc.1", "dense", pytest.approx(0.3))
    assert result["config"] == [{"key": "combiner.fc_layers.1.output_size", "before": 100, "after": 130}]


def test_an_ops_changes_are_added_up_over_its_layers():
    profile = json.loads(Path(variant("a")).read_text())
    products = [op for op in profile["ops"] if op["op"] == "dense"]
    for op in products:
        op["bytes"] += 1 << 20
    Path("b").write_text(json.dumps(profile))
    assert f"\nMemory by op: dense +{len(products)}.0 MiB\n" in etude("compare", "a", "b").stdout


def test_a_run_without_a_profile_is_compared_by_its_summary():
    summary = train(*fruit_task())
    shutil.copytree("run", "old")
    Path("old/profile.json").unlink()
    summary["seconds"]["input"] += 100
    Path("old/summary.json").write_text(
        json.dumps({key: summary[key] for key in ("steps", "seconds", "memory")})
    )
    result = compare("run", "old", status=1)
    assert [row["name"] for row in changes(result)] == ["input"]
    assert result["config"] == []


def test_what_is_no_profile_is_refused_by_name():
    Path("empty").mkdir()
    Path("list.json").write_text("[]")
    assert "empty holds neither" in refused("compare", STORED, "empty")
    assert "absent" in refused("compare", "absent", STORED)
    assert "list.json is neither" in refused("compare", STORED, "list.json")
    assert "later release" in refused("compare", STORED, variant("b", version=2))
