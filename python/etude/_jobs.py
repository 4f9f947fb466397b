"""A study's trials in forked processes. They share the parent's memory: only parameters and scores travel."""

import contextlib
import ctypes
import importlib
import multiprocessing
import os
import re
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path

from ._trial import Job, Objective, Tell, Trial, attempt

_PR_SET_PDEATHSIG = 1
_OMP_PAUSE_SOFT = 1


def _gnu_openmp_runtimes() -> list[ctypes.CDLL]:
    """PyTorch and scikit-learn each bring their own."""
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    paths = set(re.findall(r"/.*/libgomp[^/\s]*$", maps, re.MULTILINE))
    return [ctypes.CDLL(path) for path in paths]


def _release_thread_pools() -> None:
    """A child would inherit a pool without its threads, and wait for them forever."""
    for runtime in _gnu_openmp_runtimes():
        if hasattr(runtime, "omp_pause_resource_all"):
            runtime.omp_pause_resource_all(_OMP_PAUSE_SOFT)


def _limit_threads(count: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(count)
    for runtime in _gnu_openmp_runtimes():
        runtime.omp_set_num_threads(count)
    with contextlib.suppress(ImportError):
        importlib.import_module("threadpoolctl").threadpool_limits(count)


def _serve(parent: Connection, parent_id: int, objective: Objective, threads: int) -> None:
    def tell(_trial: int, epoch: int, score: float) -> bool:
        parent.send((epoch, score))
        answer = parent.recv()
        if isinstance(answer, Exception):
            raise answer
        return bool(answer)

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent_id:
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and decides
    _limit_threads(threads)
    while job := parent.recv():
        parent.send(attempt(objective, Trial(job, tell)))


class _Worker:
    def __init__(self, objective: Objective, threads: int) -> None:
        self.trial = 0
        self.connection, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(theirs, os.getpid(), objective, threads)
        )
        _release_thread_pools()
        self.process.start()
        theirs.close()

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # its death shows at the next read
            self.connection.send(message)

    def stop(self) -> str:
        """Returns how it ended."""
        if self.trial:
            self.process.kill()
        self.send(None)
        self.process.join()
        self.connection.close()
        code = self.process.exitcode or 0
        return f"its process ended with {f'signal {-code}' if code < 0 else f'status {code}'}"


def _answer(tell: Tell, trial: int, epoch: int, score: float) -> bool | Exception:
    try:
        return tell(trial, epoch, score)
    except (ValueError, ctypes.ArgumentError) as error:  # the objective's mistake, not the study's
        return error


def run_in_processes(
    objective: Objective,
    jobs: int,
    ask: Callable[[], Job | None],
    tell: Tell,
    end: Callable[[int, str | None], None],
) -> None:
    threads = max(1, len(os.sched_getaffinity(0)) // jobs)
    workers: list[_Worker] = []

    def hand_out() -> dict[object, _Worker]:
        while sum(bool(worker.trial) for worker in workers) < jobs and (job := ask()):
            if all(worker.trial for worker in workers):
                workers.append(_Worker(objective, threads))
            idle = next(worker for worker in workers if not worker.trial)
            idle.trial = job.trial
            idle.send(job)
        return {worker.connection: worker for worker in workers if worker.trial}

    def listen(worker: _Worker) -> None:
        trial = worker.trial
        try:
            message = worker.connection.recv()
        except (EOFError, OSError):
            worker.trial = 0
            workers.remove(worker)
            message = worker.stop()
        if isinstance(message, tuple):
            worker.send(_answer(tell, trial, *message))
        else:
            worker.trial = 0
            end(trial, message)

    try:
        while busy := hand_out():
            for connection in wait([worker.connection for worker in busy.values()]):
                listen(busy[connection])
    finally:
        for worker in workers:
            worker.stop()
