"""The configs under examples/ train as their comments say."""

import pytest

from support import ROOT, fruit, train, write_table


@pytest.mark.parametrize("config", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.stem)
def test_an_example_learns(config):
    summary = train(
        write_table("data.csv", fruit()), "--target", "ripe", "-c", config, "--set", "trainer.epochs=8"
    )
    assert summary["metrics"]["test"]["ripe"]["roc_auc"] > 0.9
