"""What `make install` leaves, used after it has been moved. bench/installs.py does the same for pip."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import BINARY, ROOT, etude

pytestmark = pytest.mark.large

TUNER = r"""
#include <etude/etude.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc < 2) return puts(etude_version()) < 0;
    etude_context *context = etude_context_new();
    etude_status status = etude_tune(context, argv[1]);
    fputs(etude_error(context), stderr);
    etude_context_free(context);
    return status;
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(tuner C)
find_package(etude 0.1 REQUIRED)
add_executable(tuner tuner.c)
target_link_libraries(tuner PRIVATE etude::etude)
"""


def run(*command, status=0, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def files_under(folder):
    return sorted(path for path in Path(folder).rglob("*") if not path.is_dir())


@pytest.fixture
def prefix(tmp_path):
    run("cmake", "--install", BINARY.parent, "--prefix", "/opt/etude", DESTDIR=str(tmp_path / "stage"))
    return (tmp_path / "stage/opt/etude").rename(tmp_path / "moved")


def test_a_program_built_with_pkg_config_tunes_on_the_installed_workers(prefix):
    Path("tuner.c").write_text(TUNER)
    Path("rows.csv").write_text("x,y\n" + "".join(f"{x / 7},{x / 3}\n" for x in range(40)))
    flags = run("pkg-config", "--cflags", "--libs", "etude", PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    run("cc", "tuner.c", "-o", "tuner", *flags.stdout.split(), f"-Wl,-rpath,{prefix}/lib")
    options = {"data": "rows.csv", "targets": ["y"], "set": ["trainer.epochs=1"], "trials": 2}
    run("./tuner", json.dumps(options))
    assert len(run(prefix / "bin/etude", "predict", "study/best", "rows.csv").stdout.splitlines()) == 41
    (prefix / "bin/etude").unlink()
    assert "`etude`" in run("./tuner", json.dumps(options | {"output": "other"}), status=1).stderr


def test_cmake_finds_the_package(prefix):
    Path("tuner.c").write_text(TUNER)
    Path("CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    assert f"etude {run('build/tuner').stdout}" == etude("--version").stdout


def test_the_library_is_versioned_and_has_its_modules(prefix):
    version = etude("--version").stdout.split()[1]
    assert (prefix / "lib/libetude.so").resolve().name == f"libetude.so.{version}"
    built, installed = (
        {path.name for path in folder.glob("libetude_*.so")} for folder in (BINARY.parent, prefix / "lib")
    )
    assert installed == built
    for binary in (prefix / "bin/etude", *prefix.glob("lib/*.so")):
        assert str(BINARY.parent) not in run("readelf", "--dynamic", binary).stdout


def test_the_man_page_has_each_option_under_its_command(prefix):
    roff = (prefix / "share/man/man1/etude.1").read_text()
    sections = re.sub(r"\\f[BIR]|\\&", "", roff).replace("\\-", "-").split("\n.SS ")[1:]
    commands = re.findall(r"(?m)^  (\w+)  ", etude("--help").stdout)
    assert [section.split()[0] for section in sections] == commands
    for command, section in zip(commands, sections, strict=True):
        flag = r"(?<![\w-])--?[a-z][\w-]*"
        assert set(re.findall(flag, section)) == set(re.findall(flag, etude(command, "--help").stdout))


def test_uninstall_removes_only_what_was_installed(prefix):
    (prefix / "lib/libother.so").touch()
    run("make", "-C", ROOT, "uninstall", f"DESTDIR={prefix.parent}", f"PREFIX=/{prefix.name}")
    assert files_under(prefix) == [prefix / "lib/libother.so"]


def test_missing_libraries_are_named_with_the_commands_that_install_them(tmp_path):
    nothing = {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": "", "CONDA_PREFIX": str(tmp_path)}
    message = run("cmake", "-S", ROOT, "-B", "build", status=1, **nothing).stderr
    assert "Missing: jansson" in message
    assert re.search(r"apt-get install .*libjansson-dev .*libyaml-dev", message)
    assert re.search(r"conda create .* 'onednn=3\S*' jansson .* zstd\n", message)
