"""The peers: their environments, and a long-lived process that compiles once and times steps on request."""

import json
import os
import signal
import subprocess
from pathlib import Path

from commands import BenchError, Command, Json, with_variables
from harness import ROOT, Bench, kept, user_cache


def peer_python(peer: str) -> Path:
    """Its environment is created on first use."""
    if chosen := os.environ.get(f"ETUDE_BENCH_{peer.upper()}"):
        return Path(chosen)
    folder = user_cache() / "etude-peers" / peer
    python = folder / "bin/python"
    if not python.exists() and subprocess.call([ROOT / "scripts/create_peer", peer, folder]) != 0:
        raise BenchError(f"cannot create an environment for {peer}")
    return python


def peer_command(peer: str, script: str) -> Command:
    """Runs a script of bench/peers. What PyTorch compiles is kept, for each instruction set."""
    python = peer_python(peer)
    variables = with_variables(
        PATH=f"{python.parent}{os.pathsep}{os.environ['PATH']}",  # its C++ compiler
        TORCHINDUCTOR_CACHE_DIR=kept(f"inductor-{os.environ.get('ATEN_CPU_CAPABILITY', 'native')}"),
        TORCHINDUCTOR_COMPILE_THREADS=1,
    )
    return [*variables, python, ROOT / "bench/peers" / script]


class Peer:
    """It is held stopped between requests, so that its idle threads take nothing from the others."""

    def __init__(self, bench: Bench, name: str, script: str, threads: int) -> None:
        self.threads = threads
        self.log = bench.work / f"{name}-{threads}.log"
        command = [*with_variables(OMP_NUM_THREADS=threads), *peer_command(name, script), str(threads)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        greeting = self._receive()
        self.version: str = greeting["version"]
        self.variants: list[str] = greeting["variants"]

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def _receive(self) -> Json:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise BenchError(f"a peer failed: see {self.log}")
        self.process.send_signal(signal.SIGSTOP)
        reply: Json = json.loads(line)
        return reply

    def ask(self, request: Json) -> Json:
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self._receive()
