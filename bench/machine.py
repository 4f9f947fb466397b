"""The processor: its cores, its name, and the modes in which a part is measured on it."""

import os
import platform
import re
from pathlib import Path

from commands import BenchError
from harness import THREADS, Needs, Part

# Etude's cap, and those of oneDNN, PyTorch, MKL, OpenBLAS and XLA.
HELD_TO_AVX2 = {
    "ETUDE_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
MODES = {"native": {}, "avx2": HELD_TO_AVX2, "bfloat16": {"ETUDE_BENCH_AUTOCAST": "1"}}  # their variables


def described(field: str) -> str:
    found = re.search(rf"^{field}\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def processor() -> str:
    name, family = described("model name") or platform.machine(), described("cpu family")
    return f"{name} (family {family}, model {described('model')})" if family else name


def available_modes() -> list[str]:
    flags = described("flags").split()
    return ["native", *["avx2"] * ("avx512f" in flags), *["bfloat16"] * ("avx512_bf16" in flags)]


def modes_of(part: Part, wanted: list[str]) -> list[str]:
    applies = {"native": True, "avx2": part.needs is Needs.TIMING, "bfloat16": part.has_bfloat16}
    return [mode for mode in wanted if applies[mode]] or ["native"]


def pin_to_two_cores() -> None:
    """Children inherit the choice. Two hardware threads of one core count once."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    if len(cores) < THREADS:
        raise BenchError("the benchmark needs two cores")
    os.sched_setaffinity(0, list(cores.values())[:THREADS])
