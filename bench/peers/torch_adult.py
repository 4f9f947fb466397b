"""Adult with pandas and PyTorch: the work of `etude train` in bench/process.py, as a user would script it.

Arguments: adult.data, a JSON file with the rows of each split, the file for the weights, threads.
"""

import copy
import json
import sys
from pathlib import Path

import pandas as pd
import torch

from heap import peak_bytes
from torch_tuned import set_up

EPOCHS = 10
BATCH = 128


def load(path: str, training: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    frame = pd.read_csv(path, header=None, skipinitialspace=True)
    labels = frame.pop(14) == ">50K"
    numbers = frame.select_dtypes("number")
    scaled = (numbers - numbers.iloc[training].mean()) / numbers.iloc[training].std()
    columns = pd.concat([scaled, pd.get_dummies(frame.drop(columns=numbers.columns))], axis=1)
    return torch.tensor(columns.to_numpy("float32")).contiguous(), torch.tensor(labels.to_numpy("int64"))


def accuracy(model: torch.nn.Module, x: torch.Tensor, y: torch.Tensor) -> float:
    with torch.inference_mode():
        return float((model(x).argmax(1) == y).float().mean())


def main(data: str, split_file: str, weights_file: str, threads: str) -> None:
    set_up(int(threads))
    rows = json.loads(Path(split_file).read_text())
    x, y = load(data, rows["training"])
    splits = {name: (x[numbers], y[numbers]) for name, numbers in rows.items()}
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    model = torch.nn.Sequential(linear(x.shape[1], 128), relu(), linear(128, 128), relu(), linear(128, 2))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)

    x, y = splits["training"]
    best_score, best_weights = -1.0, None
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()
        score = accuracy(model, *splits["validation"])
        if score > best_score:
            best_score, best_weights = score, copy.deepcopy(model.state_dict())

    model.load_state_dict(best_weights)
    torch.save(best_weights, weights_file)
    scores = {name: accuracy(model, *split) for name, split in splits.items()}
    parameters = sum(parameter.numel() for parameter in model.parameters())
    facts = {"parameters": parameters, "peak_bytes": peak_bytes(), "version": f"PyTorch {torch.__version__}"}
    print(json.dumps({**scores, **facts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
