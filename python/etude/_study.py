"""Tuning any Python function with the library's samplers and schedulers."""

from __future__ import annotations

import ctypes
import json
import sys
from collections.abc import Callable, Mapping
from ctypes import byref, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Literal, SupportsFloat

from ._errors import FailedError, InvalidError
from ._folder import Folder, PathLike
from ._library import FAILED, OK, Context, encode_options, function, when_unused
from ._progress import showing_progress
from ._runs import Trials
from ._trial import Job, Objective, Trial, attempt


class _Job(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("trial", c_int64),
        ("params", c_char_p),
        ("start", c_int64),
        ("stop", c_int64),
    )


class Sitting:
    """An etude_study, from its opening to its closing. It holds the folder's lock."""

    def __init__(self, context: Context, folder: Folder, options: Mapping[str, Any]) -> None:
        self._context = context
        self._folder = folder
        self._handle = c_void_p()
        self.running: set[int] = set()
        open_study = function("etude_study_open", c_int, c_void_p, c_char_p, c_void_p)
        context.check(
            open_study(context, encode_options({**options, "output": folder.path}), byref(self._handle))
        )
        self.close = when_unused(self, _close, self._handle, context, at_exit=True)

    def _call(self, name: str, types: tuple[Any, ...], *arguments: object) -> None:
        call = function(f"etude_study_{name}", c_int, c_void_p, c_void_p, *types)
        self._context.check(call(self._context, self._handle, *arguments))

    def ask(self) -> Job | None:
        job = _Job(ctypes.sizeof(_Job))
        self._call("ask", (c_void_p,), byref(job))
        if not job.trial:
            return None
        self.running.add(job.trial)
        return Job(job.trial, json.loads(job.params), job.start, self._folder.path / f"trials/{job.trial}")

    def _require(self, trial: int) -> None:
        if trial not in self.running or not self._handle:
            raise InvalidError(f"trial {trial} is not running")

    def tell(self, trial: int, epoch: int, score: float) -> bool:
        go_on = c_bool()
        self._require(trial)
        self._call("tell", (c_int64, c_int64, c_double, c_void_p), trial, epoch, score, byref(go_on))
        return go_on.value

    def end(self, trial: int, reason: str | None) -> None:
        """A reason fails the trial."""
        self._require(trial)
        outcome = (OK, None) if reason is None else (FAILED, reason.encode(errors="replace"))
        self._call("end", (c_int64, c_int, c_char_p), trial, *outcome)
        self.running.remove(trial)


def _close(handle: c_void_p, _context: Context) -> None:
    function("etude_study_free", None, c_void_p)(handle)
    handle.value = None


def _section(value: str | Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    return {"type": value} if isinstance(value, str) else value


def _chosen(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


class Study(Trials):
    """A search over any function's parameters.

    `parameters`, `goal`, `metric`, `search_alg` and `scheduler` are those of a config's `hyperopt` section;
    the last two may be just a type. With `output` the study is kept in that folder, and `resume` goes on with
    it. `trials` is how many configurations it tries in all.
    """

    def __init__(
        self,
        parameters: Mapping[str, Mapping[str, Any]],
        *,
        goal: Literal["minimize", "maximize"] | None = None,
        metric: str | None = None,
        search_alg: str | Mapping[str, Any] | None = None,
        scheduler: str | Mapping[str, Any] | None = None,
        trials: int | None = None,
        seed: int | None = None,
        output: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
    ) -> None:
        if resume and output is None:
            raise InvalidError("resume needs the folder, as output")
        super().__init__(Folder(output))
        hyperopt = _chosen(parameters=parameters, goal=goal, metric=metric, search_alg=_section(search_alg))
        hyperopt["executor"] = _chosen(scheduler=_section(scheduler))
        options = {"hyperopt": json.loads(encode_options(hyperopt)), "seed": seed, "trials": trials}
        Sitting(Context(), self._folder, options | {"resume": resume, "overwrite": overwrite}).close()
        self._options = options | {"resume": True}
        self._sitting: Sitting | None = None

    def optimize(
        self,
        objective: Callable[..., SupportsFloat | None],
        *,
        data: Any = None,
        trials: int | None = None,
        time_limit: float | None = None,
        jobs: int = 1,
        quiet: bool = False,
    ) -> Study:
        """Calls `objective(trial)`, or `objective(trial, data)`, until the study has `trials` in all or
        `time_limit` seconds have passed. The objective returns its score, or reports one for each epoch.

        Several jobs are forked processes, which share this one's memory: nothing is pickled or copied. An
        exception fails only its trial. If every trial fails, so does this.
        """
        if not callable(objective):
            raise TypeError(f"the objective must be a function, not {objective!r}")
        if jobs < 1:
            raise InvalidError(f"jobs must be at least 1, not {jobs}")
        if self._sitting and self._sitting.running:
            raise InvalidError(f"trial {min(self._sitting.running)} was asked for and not told")
        self.close()
        options = self._options | _chosen(trials=trials, time_limit=time_limit)
        context = Context()
        with showing_progress(context, quiet):
            sitting = Sitting(context, self._folder, options)
            self._options["trials"] = options["trials"]
            try:
                _run(
                    sitting, objective if data is None else lambda trial: objective(trial, data), jobs, quiet
                )
            finally:
                sitting.close()
        records = self._records()
        if records and records[0]["status"] == "failed":
            raise FailedError(f"every trial failed. Trial {records[0]['id']}: {records[0]['reason']}")
        return self

    def ask(self) -> Trial | None:
        """The next trial, or None: until a trial that was asked for is told, or else for good."""
        sitting = self._sitting = self._sitting or Sitting(Context(), self._folder, self._options)
        job = sitting.ask()
        if not sitting.running:
            self.close()
        return Trial(job, sitting.tell) if job else None

    def tell(self, trial: Trial, score: SupportsFloat | None = None) -> None:
        """Ends a trial with its score, or with those that it has reported."""
        trial._conclude(score)
        self._end(trial, None)

    def fail(self, trial: Trial, reason: str) -> None:
        self._end(trial, reason)

    def _end(self, trial: Trial, reason: str | None) -> None:
        if not self._sitting:
            raise InvalidError(f"trial {trial.id} is not running")
        self._sitting.end(trial.id, reason)

    def close(self) -> None:
        """Unlocks the folder after `ask`. Trials that were not told will be given out again."""
        if self._sitting:
            self._sitting.close()
        self._sitting = None

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("a Study cannot be pickled; give it an output folder, and resume from that")

    def __repr__(self) -> str:
        context = Context()
        context.command("trials", {"study": self.folder})
        return context.result_text.rstrip()


def _run(sitting: Sitting, objective: Objective, jobs: int, quiet: bool) -> None:
    def end(trial: int, failure: str | None) -> None:
        nonlocal quiet
        if failure is None:
            return sitting.end(trial, None)
        reason, _, traceback = failure.partition("\n")
        if not quiet:
            print(
                f"trial {trial} failed; any later failure is only listed\n{traceback or reason}",
                file=sys.stderr,
            )
        quiet = True
        return sitting.end(trial, reason)

    if jobs > 1:
        from ._jobs import run_in_processes

        run_in_processes(objective, jobs, sitting.ask, sitting.tell, end)
    else:
        while job := sitting.ask():
            end(job.trial, attempt(objective, Trial(job, sitting.tell)))
