"""The regression gate: no example's plan may grow unnoticed."""

import json

import pytest
import yaml

from example_plans import EXAMPLES, RECORD, growth, name_of, planned
from support import ROOT

pytestmark = pytest.mark.large
RECORDED = json.loads(RECORD.read_text())


@pytest.mark.parametrize("example", EXAMPLES, ids=name_of)
def test_an_example_has_not_grown(example):
    grown = growth(RECORDED.get(name_of(example), {}), planned(example))
    assert not grown, "\n".join([*grown, "If that is meant, run tests/cli/example_plans.py."])


def test_growth_is_named_by_its_op(tmp_path):
    config = yaml.safe_load((ROOT / "examples/tables/mlp.yaml").read_text())
    config["combiner"]["num_fc_layers"] += 1
    deeper = tmp_path / "tables/mlp.yaml"
    deeper.parent.mkdir()
    deeper.write_text(yaml.safe_dump(config))
    assert "op layer_norm count: 3 -> 4" in growth(RECORDED["tables/mlp"], planned(deeper))
