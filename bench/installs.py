"""Each way to install Etude, used away from the checkout once its sources and build are gone."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from commands import ISOLATED, BenchError, Command, Json, run, say
from harness import ROOT, Bench, Needs, Part, dataset, kept
from page import Block, Row, Table, all_of
from peer import peer_python

MIRROR = "http://deb.debian.org/debian"
BUILD_PACKAGES = (
    "gcc,libc6-dev,make,cmake,pkgconf,libdnnl-dev,libjansson-dev,libjpeg62-turbo-dev,libpcre2-dev,libpng-dev,"
    "libsqlite3-dev,libutf8proc-dev,libxxhash-dev,libyaml-dev,libzstd-dev,zlib1g-dev"
)
CLEAN: Command = ["env", "-i", "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8"]
TASK = ["penguins.csv", "--target", "species", "--quiet", "--overwrite"]
PENGUINS = 344
IN_PYTHON = """
import etude, pandas
frame = pandas.read_csv("penguins.csv")
etude.train(frame, target="species", output="from-python", overwrite=True)
etude.tune(frame, target="species", trials=4, jobs=2, output="tuned-from-python", overwrite=True)
print(len(etude.load("tuned-from-python/best").predict(frame)))
"""
# One OpenMP runtime or two, and two C++ runtimes that both format numbers.
BESIDE_TORCH = """
import sys
def with_torch():
    import torch
    assert (torch.ones(512, 512) @ torch.ones(512, 512)).sum().item() == 512**3
    try:
        torch.ones(3).view(7, 11)
    except RuntimeError as error:
        assert "[7, 11]" in str(error)
def with_etude():
    import etude
    etude.train("penguins.csv", target="species", output=sys.argv[1], overwrite=True, threads=2)
for step in 2 * [with_torch, with_etude][:: 1 if sys.argv[1] == "torch-first" else -1]:
    step()
"""


@dataclass(frozen=True)
class Place:
    """A folder with the data in it, and the words that run a command there with no inherited settings."""

    folder: Path
    enter: Command

    def run(self, *command: str | Path) -> str:
        return run([*self.enter, *command])

    def refuses(self, command: Command, cause: str) -> bool:
        done = subprocess.run([*self.enter, *command], capture_output=True, text=True)
        return done.returncode == 2 and cause in done.stderr

    def weights(self, name: str) -> bytes:
        return (self.folder / name / "model/model.safetensors").read_bytes()


def on_host(folder: Path) -> Place:
    folder.mkdir()
    shutil.copy(dataset("penguins/penguins.csv"), folder)
    return Place(folder, ["env", "-C", folder, *CLEAN, f"HOME={folder}"])


def in_debian(root: Path, name: str, packages: str) -> Place:
    """A fresh copy of a minimal root, which is made once. It has no network but loopback."""
    made = kept(f"debian-{name}")
    if not (made / "etc/debian_version").exists() or (made / "debootstrap").exists():
        shutil.rmtree(made, ignore_errors=True)
        run(["debootstrap", "--variant=minbase", f"--include={packages}", "bookworm", made, MIRROR])
    run(["cp", "-a", made, root])
    shutil.copy(dataset("penguins/penguins.csv"), root / "root")
    isolated: Command = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--root", root, "--wd=/root"]
    return Place(root / "root", [*isolated, *CLEAN, "HOME=/root"])


def clone(folder: Path) -> Path:
    run(["git", "clone", "--quiet", ROOT, folder])
    return folder


def predicts(place: Place, etude: Command, model: str) -> bool:
    return len(place.run(*etude, "predict", model, "penguins.csv").splitlines()) == 1 + PENGUINS


def use_command(place: Place, etude: str | Path) -> Json:
    place.run(etude, "train", *TASK)
    place.run(etude, "tune", *TASK, "--trials", "4", "--jobs", "2")
    return {
        "The command trains and predicts": predicts(place, [etude], "run"),
        "It tunes on two cores": predicts(place, [etude], "study/best"),
    }


def use_python(place: Place, python: str | Path) -> Json:
    return {"Python trains, tunes and predicts": place.run(python, "-c", IN_PYTHON) == f"{PENGUINS}\n"}


def use_mpi(place: Place, etude: Path) -> Json:
    """A launcher listens on every interface, so it gets only a loopback."""
    place.run(etude, "train", *TASK, "--set", "trainer.shards=2", "--threads", "1", "-o", "alone")
    launchers = {
        "Open MPI": "mpirun.openmpi --allow-run-as-root --oversubscribe --mca btl self,vader",
        "MPICH": "mpirun.mpich -iface lo",
    }
    for name, launcher in launchers.items():
        launch: Command = [*ISOLATED, *place.enter, *launcher.split(), "-n", "2"]
        run([*launch, etude, "train", *TASK, "--threads", "1", "-o", name])
    return {
        f"Two {name} ranks equal one": place.weights(name) == place.weights("alone") for name in launchers
    }


def try_make_install(scratch: Path) -> Json:
    place = in_debian(scratch / "root", "build", BUILD_PACKAGES)
    clone(place.folder / "source")
    place.run("make", "-C", "source", "install")
    shutil.rmtree(place.folder / "source")
    launched: Command = ["env", "OMPI_COMM_WORLD_SIZE=2", "etude", "train", *TASK]
    return use_command(place, "etude") | {
        "The root has no Python": not list(scratch.glob("root/usr/bin/python*")),
        "MPI is refused by name": place.refuses(launched, "MPI"),
        "A download is refused by name": place.refuses(["etude", "download", "owner/model"], "libcurl"),
    }


def try_git_url(scratch: Path) -> Json:
    source, programs = clone(scratch / "source"), scratch / "venv/bin"
    run([sys.executable, "-m", "venv", programs.parent])
    run([programs / "pip", "install", "--no-cache-dir", f"git+file://{source}"])
    shutil.rmtree(source)
    place = on_host(scratch / "home")
    etude = programs / "etude"
    return use_command(place, etude) | use_python(place, programs / "python") | use_mpi(place, etude)


def use_old_glibc(place: Place, environment: Path, programs: Path) -> Json:
    """conda-forge's sysroot holds a real glibc 2.28, with its loader."""
    (loader,) = environment.glob("*/sysroot/lib64/ld-linux*")
    (command,) = programs.parent.glob("lib/*/site-packages/etude/bin/etude")
    shutil.copy(environment / "lib/libgcc_s.so.1", place.folder)
    etude: Command = [loader, "--library-path", f"{loader.parent}:.", command]
    place.run(*etude, "train", *TASK, "-o", "old")
    return {"It trains and predicts on glibc 2.28": predicts(place, etude, "old")}


def use_wheel_on_host(wheel: Path, environment: Path, scratch: Path) -> Json:
    place, programs = on_host(scratch / "home"), scratch / "venv/bin"
    run([sys.executable, "-m", "venv", programs.parent])
    run([programs / "pip", "install", wheel])
    # PyPI's PyTorch, for its own libgomp. Ludwig's environment has it.
    with_torch = peer_python("ludwig")
    run([programs / "pip", "install", "--no-deps", "--target", scratch / "alone", wheel])
    orders = ("torch-first", "etude-first")
    for order in orders:
        place.run("env", f"PYTHONPATH={scratch / 'alone'}", with_torch, "-c", BESIDE_TORCH, order)
    place.run(programs / "etude", "train", *TASK, "--threads", "2")
    same = all(place.weights(order) == place.weights("run") for order in orders)
    return (
        {"Beside PyTorch, in either order, the weights are the command's": same}
        | use_mpi(place, programs / "etude")
        | use_old_glibc(place, environment, programs)
    )


def try_wheel(scratch: Path) -> Json:
    source, tools = clone(scratch / "source"), kept("wheel")
    run([source / "scripts/build_wheel", tools, scratch / "dist"])
    shutil.rmtree(source)
    (wheel,) = scratch.glob("dist/*.whl")
    place = in_debian(scratch / "root", "python", "python3")
    wanted: Command = ["--only-binary=:all:", "--python-version=3.11", wheel, "pip"]
    run([sys.executable, "-m", "pip", "download", "--dest", place.folder / "wheels", *wanted])
    (pip,) = place.folder.glob("wheels/pip-*.whl")
    offline = ["--no-index", "--find-links=wheels", "--break-system-packages"]
    place.run("python3", f"wheels/{pip.name}/pip", "install", *offline, "etude")
    name = f"`{wheel.name}` ({wheel.stat().st_size / 1e6:.0f} MB) is for glibc 2.28"
    return (
        {name: "manylinux_2_28" in wheel.name}
        | use_command(place, "etude")
        | use_python(place, "python3")
        | use_wheel_on_host(wheel, tools / "env", scratch)
    )


WAYS: dict[str, Callable[[Path], Json]] = {
    "`make install`, on a Debian root with only a compiler and the libraries": try_make_install,
    "`pip install git+file://...`": try_git_url,
    "The wheel, on a Debian root with only Python, and then on the host": try_wheel,
}


def measure(_: Bench) -> Json:
    if os.geteuid() != 0:
        raise BenchError("the part `installs` needs root, for debootstrap")
    ways = {}
    for name, attempt in WAYS.items():
        say(f"  {name}")
        with tempfile.TemporaryDirectory() as scratch:
            ways[name] = attempt(Path(scratch))
    return {"ways": ways}


def render(results: Json) -> list[Block]:
    def row(way: str, checks: dict[str, bool]) -> Row:
        listed = "<br>".join(check if passed else f"**Not so:** {check}" for check, passed in checks.items())
        return [way, listed, all_of(f"Checks after installing: {way}", checks.values())]

    return [Table(["Install", "Checks", "Passed"], (row(*item) for item in results["ways"].items()))]


PARTS = {"installs": Part(measure, render, Needs.LITTLE)}
