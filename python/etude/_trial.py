"""What a study's objective is given."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, SupportsFloat


class Pruned(BaseException):
    """Trial.report raises it to end a trial. Like KeyboardInterrupt, it passes `except Exception`."""


class Job(NamedTuple):
    trial: int
    params: dict[str, Any]
    done: int
    folder: Path


Tell = Callable[[int, int, float], bool]  # (trial, epoch, score) -> whether to go on


class Trial(Mapping[str, Any]):
    """The parameters to try, by name. One whose `when` does not hold is absent."""

    def __init__(self, job: Job, tell: Tell) -> None:
        self._job = job
        self._tell = tell
        self._epoch = 0

    @property
    def id(self) -> int:
        """Counted from 1."""
        return self._job.trial

    @property
    def done(self) -> int:
        """The epochs that this trial reported before a pause or an interruption."""
        return self._job.done

    @property
    def folder(self) -> Path:
        """The trial's own, for its checkpoints. It is kept from one call of the objective to the next."""
        self._job.folder.mkdir(parents=True, exist_ok=True)
        return self._job.folder

    def report(self, score: SupportsFloat, epoch: int | None = None) -> None:
        """Gives the score after an epoch, by default the next, counted from 1. Raises Pruned to stop."""
        self._epoch = self._epoch + 1 if epoch is None else epoch
        if not self._tell(self.id, self._epoch, float(score)):
            raise Pruned

    def _conclude(self, score: SupportsFloat | None) -> None:
        if score is not None and not self._epoch:
            self._tell(self.id, 1, float(score))

    def __getitem__(self, name: str) -> Any:
        return self._job.params[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._job.params)

    def __len__(self) -> int:
        return len(self._job.params)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<trial {self.id}: {self._job.params}>"


Objective = Callable[[Trial], SupportsFloat | None]


def attempt(objective: Objective, trial: Trial) -> str | None:
    """Runs the objective. Returns the traceback if it fails, with the exception's one line first."""
    try:
        trial._conclude(objective(trial))
    except Pruned:
        pass
    except Exception as error:
        import traceback

        return f"{type(error).__name__}: {' '.join(str(error).split())}\n{traceback.format_exc()}"
    return None
