"""The code in CONTRIBUTING.md compiles against today's sources."""

import re
import subprocess
from pathlib import Path

import pytest

from support import ROOT

BLOCKS = re.findall(r"^```c (\S+)\n(.*?)^```", (ROOT / "CONTRIBUTING.md").read_text(), re.M | re.S)


def with_block(path, code):
    if "square" in path:
        return code
    text = (ROOT / path).read_text()
    if re.search("adamax_rule|quadratic_encoder", text):  # a reader has followed the page
        return text
    if path.endswith(".c"):
        return text + code
    return text.replace("#define ET_OPTIMIZERS(each)", code + "#define ET_OPTIMIZERS(each) each(adamax, 16)")


@pytest.mark.large
def test_the_walks_through_an_op_an_encoder_and_an_optimizer_compile():
    for path, code in BLOCKS:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(with_block(path, code))
    sources = [path for path, _ in BLOCKS if path.endswith(".c")]
    assert len(sources) == 5
    jansson = subprocess.check_output(["pkg-config", "--cflags", "jansson"], text=True).split()
    folders = [f"-I{folder}" for folder in ("src", ROOT / "src", ROOT / "tests/backend")]
    subprocess.run(
        ["cc", "-fsyntax-only", "-Werror", "-D_GNU_SOURCE", *folders, *jansson, *sources], check=True
    )
