"""The prepared store, seen from outside."""

import json
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest

from support import etude, fruit, refused, start, wait_until, weights, write_config, write_table


def stores():
    return json.loads(etude("cache", "--json").stdout)["stores"]


def names():
    return [store["data"] for store in stores()]


def prepare(name, **options):
    return etude("init", name, "--target", "ripe", **options)


def large_table(copies=100):
    """Over a mebibyte, from which on a run tells what became of its store."""
    header, _, rows = Path(write_table("data.csv", fruit())).read_text().partition("\n")
    Path("data.csv").write_text(f"{header}\n{rows * copies}")
    return "data.csv"


def test_only_a_change_of_the_cells_prepares_them_again(monkeypatch):
    config = write_config({"size": "number"}, {"ripe": "binary"}, trainer={"epochs": 1, "batch_size": 2048})
    command = ["train", large_table(), "-c", config, "--overwrite"]

    def check(told, *options):
        assert told in etude(*command, *options).stderr
        cached = weights()
        with monkeypatch.context() as patch:
            patch.setenv("ETUDE_CACHE", "/dev/null/cache")
            assert "not cached" in etude(*command, *options).stderr
        assert weights() == cached
        return cached

    models = {check("data.csv: prepared 40000 rows")}
    before = Path("data.csv").stat()
    Path("data.csv").write_text(Path("data.csv").read_text().replace("k0,5", "k0,8", 1))
    os.utime("data.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    models.add(check("prepared 40000 rows"))
    models.add(check("reused its prepared data", "--set", "size.preprocessing.normalization=minmax"))
    models.add(check("reused its prepared data", "--set", "combiner.dropout=0.5"))
    assert len(models) == 4


def test_the_command_lists_and_clears_only_its_own_files():
    assert stores() == []
    prepare(write_table("a.csv", fruit(50)))
    prepare(shutil.copy("a.csv", "copy.csv"))
    prepare(write_table("b.csv", fruit(60)))
    assert [(store["data"], store["rows"]) for store in stores()] == [("b.csv", 60), ("a.csv", 50)]
    assert "a.csv" in etude("cache").stdout
    size = sum(path.stat().st_size for path in Path("cache").iterdir())
    Path("cache/notes.table").write_text("mine")
    assert json.loads(etude("cache", "--clear", "--json").stdout)["removed_bytes"] == size
    assert list(Path("cache").iterdir()) == [Path("cache/notes.table")]


def test_the_least_recently_used_store_goes(monkeypatch):
    for seed, name in enumerate("abc"):
        write_table(name, fruit(seed=seed))
    prepare("a")
    monkeypatch.setenv("ETUDE_CACHE_LIMIT", f"{stores()[0]['bytes'] * 2.5 / 1024:.1f}K")
    for name in "bac":
        prepare(name)
    assert names() == ["c", "a"]
    assert "over ETUDE_CACHE_LIMIT" in prepare(write_table("d", fruit(2000))).stderr
    assert names() == ["c", "a"]
    monkeypatch.setenv("ETUDE_CACHE_LIMIT", "2MB")
    assert json.loads(etude("cache", "--json").stdout)["limit_bytes"] == 2_000_000
    monkeypatch.setenv("ETUDE_CACHE_LIMIT", "plenty")
    assert "expected a size such as" in refused("cache")


def test_a_store_in_use_stays():
    config = write_config({"size": "number"}, {"ripe": "binary"}, trainer={"epochs": 10**6})
    with start("train", write_table("data.csv", fruit()), "-c", config, "--quiet") as process:
        try:
            wait_until(Path("run/metrics.jsonl").exists, process)
            assert "in use" in etude("cache", "--clear").stdout
            assert names() == ["data.csv"]
        finally:
            process.kill()
    etude("cache", "--clear")
    assert stores() == []


def test_runs_that_start_together_prepare_once():
    data = large_table(300)
    processes = [start("init", data, "--target", "ripe") for _ in range(3)]
    outputs, logs = zip(*(process.communicate() for process in processes), strict=True)
    assert set(outputs) == {prepare("data.csv").stdout}
    assert sum("prepared 120000 rows" in log for log in logs) == 1
    assert names() == ["data.csv"]
    etude("cache", "--clear")
    assert not any(Path("cache").iterdir())


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def test_a_build_that_ends_halfway_leaves_nothing_that_is_used():
    with start("init", large_table(2000), "--target", "ripe") as process:
        wait_until(lambda: any(Path("cache").glob("*.table.*")), process)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "prepared 800000 rows" in prepare("data.csv").stderr
    assert [path.suffix for path in Path("cache").iterdir() if path.is_file()] == [".table"]


def test_a_store_that_cannot_be_written_anywhere_is_a_failure():
    assert "cannot write" in prepare(large_table(), status=1, preexec_fn=limit_file_size).stderr
    assert stores() == []


@pytest.mark.parametrize("place", [100, -100])
def test_a_damaged_store_is_prepared_again(place):
    expected = prepare(large_table()).stdout
    (path,) = Path("cache").iterdir()
    whole = path.read_bytes()
    damaged = bytearray(whole)
    damaged[place] ^= 1
    path.write_bytes(damaged)
    done = prepare("data.csv")
    assert "prepared 40000 rows" in done.stderr
    assert (done.stdout, path.read_bytes()) == (expected, whole)
