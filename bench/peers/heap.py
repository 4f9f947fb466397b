"""A peer's memory."""

import ctypes
import re
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
KEPT_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**62)}  # keep_heap, for new processes


def keep_heap() -> None:
    """By default glibc gives large tensors back to the kernel, and faults them in again at the next step.
    Keeping them is faster, takes more memory, and cannot be undone."""
    mallopt = ctypes.CDLL(None).mallopt
    if not (mallopt(M_MMAP_MAX, 0) and mallopt(M_TRIM_THRESHOLD, -1)):
        raise OSError("this C library cannot keep its heap")


def peak_bytes() -> int:
    """The largest resident size so far."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
