"""The peer's side of bench/t5.py. Arguments: `write`, `train` or both with a comma, and a request in JSON."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers

Json = dict[str, Any]


class Summariser:
    def __init__(self, request: Json) -> None:
        self.request = request
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(request["name"])
        self.model = transformers.T5ForConditionalGeneration.from_pretrained(
            request.get("weights", request["name"]), dropout_rate=request["dropout"]
        )

    def tokenize(self, texts: list[str], longest: int) -> Any:
        return self.tokenizer(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")

    def sources(self, rows: list[Json]) -> Any:
        texts = [self.request["prefix"] + row["source"] for row in rows]
        return self.tokenize(texts, self.request["source_tokens"])

    def write(self) -> Json:
        """Rows of like length share a batch, which spares most of the padding."""
        rows, size = read(self.request["test"]), self.request["writing_batch"]
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]["source"]))
        texts, scores = [""] * len(rows), [0.0] * len(rows)
        self.model.eval()
        start = time.perf_counter()
        for first in range(0, len(rows), size):
            chosen = order[first : first + size]
            batch = self.sources([rows[row] for row in chosen])
            with torch.inference_mode():
                ids = self.model.generate(
                    **batch, max_new_tokens=self.request["target_tokens"], num_beams=self.request["beams"]
                )
            for place, row in enumerate(chosen):
                texts[row] = self.tokenizer.decode(ids[place], skip_special_tokens=True)
                if self.request["scores"]:
                    scores[row] = self.log_probability(rows[row], ids[place, 1:])
        return {"texts": texts, "scores": scores, "writing_seconds": time.perf_counter() - start}

    def log_probability(self, row: Json, ids: torch.Tensor) -> float:
        labels = ids[ids != self.tokenizer.pad_token_id][None]
        with torch.inference_mode():
            return float(-self.model(**self.sources([row]), labels=labels).loss * labels.numel())

    def train(self) -> Json:
        """A plain loop with dynamic padding, fused attention and fused AdamW. Its first step is not timed."""
        rows, size = read(self.request["training"]), self.request["batch"]
        optimizer = torch.optim.AdamW(self.model.train().parameters(), lr=self.request["rate"], fused=True)
        losses, ends = [], []
        for first in range(0, len(rows), size):
            part = rows[first : first + size]
            labels = self.tokenize([row["target"] for row in part], self.request["target_tokens"]).input_ids
            labels[labels == self.tokenizer.pad_token_id] = -100
            loss = self.model(**self.sources(part), labels=labels, use_cache=False).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
            ends.append(time.perf_counter())
        self.model.save_pretrained(self.request["output"])
        return {"losses": losses, "seconds_per_step": (ends[-1] - ends[0]) / (len(ends) - 1)}


def read(path: str) -> list[Json]:
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


if __name__ == "__main__":
    asked = json.loads(sys.argv[2])
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.set_num_threads(asked["threads"])
    results = {"version": f"transformers {transformers.__version__}, PyTorch {torch.__version__}"}
    summariser = Summariser(asked)
    for task in sys.argv[1].split(","):
        results |= {"write": summariser.write, "train": summariser.train}[task]()
    print(json.dumps(results))
