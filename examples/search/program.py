"""A program that `etude tune` can pause and continue: gradient descent on a bowl. See program.yaml."""

import argparse
import json
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float, required=True)
parser.add_argument("--momentum", type=float, default=0)
parser.add_argument("--folder", type=Path, required=True)
parser.add_argument("--done", type=int, required=True)
parser.add_argument("--epochs", type=int, required=True)
given = parser.parse_args()

x, velocity = json.loads((given.folder / f"{given.done}.json").read_text()) if given.done else (0, 0)
for epoch in range(given.done + 1, given.epochs + 1):
    velocity = given.momentum * velocity - given.rate * 2 * (x - 3)
    x += velocity
    # The state is saved before its score is printed, so whichever epoch Etude has heard of can be continued.
    (given.folder / f"{epoch}.json").write_text(json.dumps([x, velocity]))
    print(f"epoch {epoch}: loss={(x - 3) ** 2}")
