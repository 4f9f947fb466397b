"""Makes a wheel self-contained: adds the libraries that it needs, and tags it with its glibc.

auditwheel cannot: it never bundles libstdc++, and oneDNN needs a newer one than old systems have.
"""

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

GLIBC = (2, 28)  # that of environment.yml
# glibc's parts, its unwinder, and the user's MPI.
FROM_SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|mpi))\.so\.")


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def needs(binary: Path) -> list[str]:
    names = run("patchelf", "--print-needed", binary).split()
    return [name for name in names if not FROM_SYSTEM.match(name)]


def private(name: str) -> str:
    """The loader shares libraries by name, and another package may hold another build of this one."""
    return name.replace("lib", "libetude-", 1)


def find_libraries(binaries: list[Path], prefixes: list[Path]) -> dict[str, Path]:
    """All that the binaries need, directly or not, each with the first prefix that has it."""
    found: dict[str, Path] = {}
    pending = [name for binary in binaries for name in needs(binary)]
    while pending:
        name = pending.pop()
        if name in found:
            continue
        prefix = next((prefix for prefix in prefixes if (prefix / "lib" / name).exists()), None)
        if prefix is None:
            sys.exit(f"bundle_wheel: {name} is in none of the environments")
        found[name] = prefix
        pending += needs(prefix / "lib" / name)
    return found


def write_private_symbols(runtime: Path, table: Path) -> None:
    """Two copies of libstdc++ share their unique symbols whatever their names, which corrupts locales."""
    lines = run("readelf", "--wide", "--dyn-syms", runtime).splitlines()[3:]
    names = {row[7].partition("@")[0] for row in map(str.split, lines) if row[6].isdigit() and row[7:]}
    table.write_text("".join(f"{name} etude.{name}\n" for name in sorted(names)))


def relink(binary: Path, symbols: Path) -> None:
    names = needs(binary)
    if "stdc++" in " ".join([binary.name, *names]):
        run("patchelf", "--rename-dynamic-symbols", symbols, binary)
    for name in names:
        run("patchelf", "--replace-needed", name, private(name), binary)
    run("patchelf", "--remove-rpath", binary)
    run("patchelf", "--set-rpath", "$ORIGIN/../lib", binary)


def bundle(package: Path, prefixes: list[Path], symbols: Path) -> dict[str, Path]:
    binaries = sorted([*package.glob("bin/*"), *package.glob("lib/*")])
    libraries = find_libraries(binaries, prefixes)
    for name, prefix in libraries.items():
        copy = package / "lib" / private(name)
        run("strip", "--strip-unneeded", "-o", copy, prefix / "lib" / name)
        run("patchelf", "--set-soname", copy.name, copy)
        binaries.append(copy)
    write_private_symbols(package / "lib" / private("libstdc++.so.6"), symbols)
    for binary in binaries:
        relink(binary, symbols)
    debian = shutil.copy(package / "lib/libetude_mpich.so", package / "lib/libetude_mpich_debian.so")
    run("patchelf", "--replace-needed", "libmpi.so.12", "libmpich.so.12", debian)
    return libraries


def conda_package(prefix: Path, file: str) -> dict[str, Any]:
    """The record of the package that installed a file."""
    path = str((prefix / file).resolve().relative_to(prefix.resolve()))
    records: list[dict[str, Any]] = [
        json.loads(each.read_text()) for each in prefix.glob("conda-meta/*.json")
    ]
    return next(record for record in records if path in record["files"])


def licence_files(prefix: Path, record: dict[str, Any]) -> list[Path]:
    beside = Path(record["extracted_package_dir"], "info/licenses").rglob("*")
    installed = (prefix / file for file in record["files"] if re.match(r"(?i)share/.*licen[cs]e", file))
    return [file for file in (*beside, *installed) if file.is_file()]


def add_licences(folder: Path, libraries: dict[str, Path]) -> None:
    lines = ["The wheel holds these libraries, stripped and renamed, from conda-forge's packages.\n"]
    tools = Path(sys.prefix)  # the environment that this runs in
    for name, prefix in sorted(libraries.items()):
        record = conda_package(prefix, f"lib/{name}")
        files = licence_files(prefix, record)
        if "GPL-3.0" in record["license"]:  # GCC's packages hold only their exception, patchelf's the text
            files += licence_files(tools, conda_package(tools, "bin/patchelf"))
        if not files and record["license"] != "blessing":  # SQLite is in the public domain
            sys.exit(f"bundle_wheel: the package of {name} has no licence file")
        for file in files:
            (folder / record["name"]).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / record["name"])
        lines.append(f"{private(name)}: {record['name']} {record['version']}; {record['license']}")
        lines.append(f"    The recipe in {record['fn']} names its source.")
    (folder / "README").write_text("\n".join(lines) + "\n")


def glibc_needed(package: Path) -> tuple[int, ...]:
    text = run("readelf", "--version-info", *package.glob("bin/*"), *package.glob("lib/*"))
    return max(tuple(map(int, version)) for version in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", text))


def tag(metadata: Path, needed: tuple[int, ...]) -> None:
    if needed > GLIBC:
        sys.exit(f"bundle_wheel: a binary needs glibc {needed[0]}.{needed[1]}, which old clusters lack")
    line = f"Tag: py3-none-manylinux_{GLIBC[0]}_{GLIBC[1]}_{platform.machine()}"
    metadata.write_text(re.sub(r"(?m)^Tag: .*", line, metadata.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("output", type=Path, help="the folder for the new wheel")
    parser.add_argument("prefixes", type=Path, nargs="+", help="conda environments to take libraries from")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        run("wheel", "unpack", "--dest", scratch, arguments.wheel)
        (information,) = Path(scratch).glob("*/*.dist-info")
        package = information.parent / "etude"
        libraries = bundle(package, arguments.prefixes, Path(scratch, "symbols"))
        add_licences(information / "licenses/bundled", libraries)
        tag(information / "WHEEL", glibc_needed(package))
        print(run("wheel", "pack", "--dest-dir", arguments.output, information.parent), end="")


if __name__ == "__main__":
    main()
