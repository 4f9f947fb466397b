import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("ETUDE_BINARY", ROOT / "build/etude")).resolve()

# The tests' child processes find the package and the library in the same way.
os.environ["ETUDE_BINARY"] = str(BINARY)
os.environ["ETUDE_LIBRARY"] = str(
    Path(os.environ.get("ETUDE_LIBRARY", BINARY.parent / "libetude.so")).resolve()
)
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "python"), str(ROOT / "tests/python")])
sys.path.insert(0, str(ROOT / "python"))
