"""Tables with row-sparse gradients, in whole runs."""

import json
from pathlib import Path

import pytest

from support import fruit, outcome, train, write_config, write_table


@pytest.mark.parametrize(("optimizer", "width"), [("adam", 200), ("sparse_adam", 4)])
def test_a_large_or_lazy_table_is_sparse_and_resumes_exactly(optimizer, width):
    key = {"type": "category", "encoder": {"type": "dense", "embedding_size": width, "dropout": 0.2}}
    trainer = {"optimizer": {"type": optimizer}, "shards": 3, "gradient_clipping": {"clipnorm": 0.5}}
    config = write_config({"size": "number", "id": key}, {"ripe": "binary"}, layers=(4,), trainer=trainer)
    arguments = [write_table("data.csv", fruit(300)), "-c", config]
    train(*arguments, "-o", "unbroken")
    train(*arguments, "--set", "trainer.epochs=1", "--debug")
    ops = {json.loads(line)["op"] for line in Path("run/debug.jsonl").read_text().splitlines()}
    assert {"scatter", "add_marked", optimizer} <= ops
    train(*arguments, "--resume")
    assert outcome() == outcome("unbroken")
