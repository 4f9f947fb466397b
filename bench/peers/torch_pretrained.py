"""The peer's side of bench/pretrained.py. Arguments: `compare` or `time`, and a request in JSON."""

import csv
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from PIL import Image
from safetensors import safe_open

from heap import keep_heap
from torch_tuned import set_up, time_steps

Json = dict[str, Any]
Encoder = Callable[[list[str]], torch.Tensor]


def batches(request: Json, labels: list[str]) -> list[tuple[list[str], torch.Tensor]]:
    with Path(request["data"]).open(newline="") as file:
        rows = list(csv.DictReader(file))
    parts = [rows[first : first + request["batch"]] for first in range(0, len(rows), request["batch"])]
    return [
        ([row["x"] for row in part], torch.tensor([labels.index(row["y"]) for row in part])) for part in parts
    ]


def text_encoder(name: str) -> tuple[torch.nn.Module, Encoder]:
    model, tokenizer = (
        transformers.AutoModel.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
    )

    def encode(texts: list[str]) -> torch.Tensor:
        batch = tokenizer([text.strip() for text in texts], padding=True, return_tensors="pt")
        mask = batch["attention_mask"][..., None]
        return (model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)

    return model, encode


def image_encoder(name: str) -> tuple[torch.nn.Module, Encoder]:
    model = timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model, lambda paths: model(torch.stack([transform(Image.open(path)) for path in paths]))


def compare(request: Json) -> Json:
    """The hub's own weights, under the linear head that Etude starts from."""
    keep_heap()
    is_image = request["name"].startswith("timm/")
    model, encode = (image_encoder if is_image else text_encoder)(request["name"])
    with safe_open(request["start"], "pt") as start:
        weight, bias = (
            start.get_tensor(f"decoders.y.{name}").requires_grad_() for name in ("weight", "bias")
        )
    data = batches(request, request["labels"])
    model.eval()
    with torch.no_grad():
        logits = torch.cat([encode(cells) @ weight + bias for cells, _ in data])
    model.train(is_image)  # a text model's training differs only by its dropout
    rule = torch.optim.SGD if is_image else torch.optim.AdamW
    optimizer = rule([*model.parameters(), weight, bias], lr=request["rate"])
    losses = []
    for cells, targets in data:
        loss = torch.nn.functional.cross_entropy(encode(cells) @ weight + bias, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return {"logits": logits.tolist(), "losses": losses}


def fine_tune(request: Json) -> Json:
    """With dynamic padding and fused attention."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(request["name"])
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        request["name"], attn_implementation="sdpa"
    )
    data = [
        {
            **tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False),
            "labels": targets,
        }
        for texts, targets in batches(request, ["0", "1"])
    ]
    return time_steps(model, data, 5e-5)


if __name__ == "__main__":
    asked = json.loads(sys.argv[2])
    set_up(asked["threads"])
    version = f"transformers {transformers.__version__}, timm {timm.__version__}, PyTorch {torch.__version__}"
    print(json.dumps({"compare": compare, "time": fine_tune}[sys.argv[1]](asked) | {"version": version}))
