"""A peer's long-lived process, which compiles once and then times steps on request."""

import json
import os
import signal
import subprocess
from pathlib import Path

from harness import Bench, BenchError, Json, peer_command
from models import Mlp


class Peer:
    """It is held stopped between requests, so that its idle threads take nothing from the others."""

    def __init__(self, bench: Bench, name: str, threads: int, script: str = "steps") -> None:
        self.threads = threads
        self.log = bench.work / f"{name}-{threads}.log"
        command = [*peer_command(name, f"{name}_{script}.py"), str(threads)]
        environment = os.environ | {
            "PATH": f"{Path(command[0]).parent}{os.pathsep}{os.environ['PATH']}",  # its C++ compiler
            "TORCHINDUCTOR_CACHE_DIR": str(bench.work / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "OMP_NUM_THREADS": str(threads),
        }
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment, text=True
            )
        greeting = self._receive()
        self.version: str = greeting["version"]
        self.variants: list[str] = greeting["variants"]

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

    def seconds_per_step(self, model: Mlp, data: Path, variant: str, epochs: int) -> float:
        request = {"data": str(data), "widths": model.widths, "variant": variant, "epochs": epochs}
        return float(self.ask(request)["seconds"]) / (epochs * model.batches)

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
