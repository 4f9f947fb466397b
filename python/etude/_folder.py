"""The folder behind a model, a run or a study."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._errors import InvalidError
from ._library import Context, when_unused

PathLike = str | os.PathLike[str]
_NOT_CARRIED = {"checkpoints", "logs", "trials"}  # large, and only for resuming or TensorBoard
_PICKLE_VERSION = 1


class Folder:
    """One that the user named, or else a temporary one, which goes with the last object that uses it."""

    def __init__(self, path: PathLike | None = None, inside: "Folder | None" = None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="etude-") if path is None else path).absolute()
        self.is_temporary = path is None
        self._inside = inside
        self._kept: list[bool] = []
        if self.is_temporary:
            when_unused(self, _remove, self.path, self._kept, at_exit=True)

    def keep(self) -> None:
        self._kept.append(True)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.path / name, inside=self)

    def copy(self, destination: PathLike) -> None:
        if Path(destination).is_file():
            raise InvalidError(f"{destination} is a file, not a folder")
        if Path(destination).exists() and any(Path(destination).iterdir()):
            raise InvalidError(f"{destination} is not empty")
        if Path(destination).resolve().is_relative_to(self.path.resolve()):
            raise InvalidError(f"{destination} is inside the folder to be copied")
        shutil.copytree(self.path, destination, dirs_exist_ok=True)

    def pack(self) -> dict[str, bytes]:
        return {str(file.relative_to(self.path)): file.read_bytes() for file in _carried(self.path)}

    @staticmethod
    def unpack(files: Mapping[str, bytes]) -> "Folder":
        folder = Folder()
        for name, content in files.items():
            (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
            (folder.path / name).write_bytes(content)
        return folder


def _carried(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and entry.name not in _NOT_CARRIED:
            yield from _carried(entry)


def _remove(path: Path, kept: list[bool]) -> None:
    if not kept:
        shutil.rmtree(path, ignore_errors=True)


class Stored:
    """Something that lives in a folder, and stands for it as a path. A pickle of it holds the files."""

    def __init__(self, folder: "PathLike | Folder") -> None:
        self._folder = folder if isinstance(folder, Folder) else Folder(folder)
        self._choices: Mapping[str, Any] = {}

    @property
    def folder(self) -> Path:
        return self._folder.path

    def __fspath__(self) -> str:
        return str(self.folder)

    def save(self, folder: PathLike) -> None:
        """Copies the files to a new or empty folder."""
        self._folder.copy(folder)

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _PICKLE_VERSION, "files": self._folder.pack(), "limits": self._choices}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise InvalidError(f"this pickle has version {state['version']}, of a later release of Etude")
        type(self).__init__(self, Folder.unpack(state["files"]), **state["limits"])


class Reported(Stored):
    """A notebook shows it as its report."""

    def report(self, output: PathLike | None = None) -> Path:
        """Writes one HTML page, by default report.html in the folder, and returns its path."""
        return Path(Context().command("report", {"folder": self.folder, "output": output})["report"])

    def _repr_html_(self) -> str:
        from ._notebook import framed

        with tempfile.TemporaryDirectory() as scratch:
            return framed(self.report(Path(scratch, "report.html")).read_text(encoding="utf-8"))
