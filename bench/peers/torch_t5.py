"""The peer's side of bench/t5.py. Arguments: `compare` or `time`, and a request in JSON."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers

from heap import keep_heap
from torch_tuned import set_up, take_steps, time_steps

Json = dict[str, Any]


class Summariser:
    def __init__(self, request: Json) -> None:
        self.request = request
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(request["name"])
        self.model = transformers.T5ForConditionalGeneration.from_pretrained(
            request["name"], dropout_rate=request["dropout"]
        )

    def tokenize(self, texts: list[str], longest: int) -> Any:
        return self.tokenizer(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")

    def sources(self, rows: list[Json]) -> Any:
        texts = [self.request["prefix"] + row["source"] for row in rows]
        return self.tokenize(texts, self.request["source_tokens"])

    def write(self, data: str, beams: int = 1, scored: bool = False) -> Json:
        """Rows of like length share a batch, which spares most of the padding."""
        rows, size = read(data), self.request["writing_batch"]
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]["source"]))
        texts, scores = [""] * len(rows), [0.0] * len(rows)
        self.model.eval()
        start = time.perf_counter()
        for first in range(0, len(rows), size):
            chosen = order[first : first + size]
            batch = self.sources([rows[row] for row in chosen])
            with torch.inference_mode():
                ids = self.model.generate(
                    **batch, max_new_tokens=self.request["target_tokens"], num_beams=beams
                )
            for place, row in enumerate(chosen):
                texts[row] = self.tokenizer.decode(ids[place], skip_special_tokens=True)
                if scored:
                    scores[row] = self.log_probability(rows[row], ids[place, 1:])
        return {"texts": texts, "scores": scores, "writing_seconds": time.perf_counter() - start}

    def log_probability(self, row: Json, ids: torch.Tensor) -> float:
        labels = ids[ids != self.tokenizer.pad_token_id][None]
        with torch.inference_mode():
            return float(-self.model(**self.sources([row]), labels=labels).loss * labels.numel())

    def batches(self) -> list[Json]:
        """With dynamic padding."""
        rows, size = read(self.request["training"]), self.request["batch"]
        batches = []
        for first in range(0, len(rows), size):
            part = rows[first : first + size]
            labels = self.tokenize([row["target"] for row in part], self.request["target_tokens"]).input_ids
            labels[labels == self.tokenizer.pad_token_id] = -100
            batches.append({**self.sources(part), "labels": labels, "use_cache": False})
        return batches

    def compare(self) -> Json:
        """What the hub's weights write, and the losses of training from them."""
        keep_heap()
        written = self.write(self.request["test"], scored=True)
        return written | {"losses": take_steps(self.model, self.batches(), self.request["rate"])}

    def time(self) -> Json:
        """Training, and then writing with the trained weights."""
        steps = time_steps(self.model, self.batches(), self.request["rate"])
        greedy = self.write(self.request["test"])
        return {**steps, "greedy": greedy, "beams": self.write(self.request["few"], self.request["beams"])}


def read(path: str) -> list[Json]:
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


if __name__ == "__main__":
    asked = json.loads(sys.argv[2])
    set_up(asked["threads"])
    version = f"transformers {transformers.__version__}, PyTorch {torch.__version__}"
    task = {"compare": Summariser.compare, "time": Summariser.time}[sys.argv[1]]
    print(json.dumps(task(Summariser(asked)) | {"version": version}))
