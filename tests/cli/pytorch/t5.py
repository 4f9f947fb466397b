"""Writes t5.json. It also checks that transformers loads Etude's exports, and writes the same with them."""

import json
import os
import tempfile

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from support import etude, predict, train
from test_t5 import CASES, MOST_TOKENS, PREFIX, RATE, SOURCES, STEPS, TARGETS, lengths_of, t5, task
from twins import FOLDER


def tokenize(texts):
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file="base/tokenizer.json", pad_token="<pad>")
    return tokenizer, tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False)


def descend(parameters, loss_of):
    optimizer = torch.optim.SGD(parameters, lr=RATE)
    losses = []
    for _ in range(STEPS):
        loss = loss_of()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(round(loss.item(), 7))
    return losses


def text_to_text(name):
    model = transformers.T5ForConditionalGeneration.from_pretrained("base").double()
    tokenizer, batch = tokenize([PREFIX + source for source in SOURCES])
    labels = tokenize(TARGETS)[1].input_ids
    labels[labels == 0] = -100
    model.encoder.requires_grad_(name != "frozen")
    losses = descend(model.parameters(), lambda: model(**batch, labels=labels).loss)
    written = model.generate(
        **batch, max_new_tokens=MOST_TOKENS, output_scores=True, return_dict_in_generate=True
    )
    scores = model.compute_transition_scores(written.sequences, written.scores, normalize_logits=True)
    ended = (written.sequences[:, :-1] == 1).cumsum(1) > 0
    tensors = {key: model.state_dict()[key].numpy() for key in load_file("base/model.safetensors")}
    return {
        "losses": losses,
        "loss": round(model(**batch, labels=labels).loss.item(), 7),
        "texts": tokenizer.batch_decode(written.sequences, skip_special_tokens=True),
        "scores": scores.masked_fill(ended, 0).sum(1).double().numpy().round(5).tolist(),
        "tensors": np.round(lengths_of(tensors), 5).tolist(),
    }


def classifier():
    model = transformers.T5EncoderModel.from_pretrained("base").double()
    head = torch.nn.Linear(model.config.d_model, 3).double()
    for parameter in head.parameters():
        torch.nn.init.zeros_(parameter)
    batch = tokenize([PREFIX + source for source in SOURCES])[1]
    mask, targets = batch.attention_mask[..., None], torch.tensor([0, 0, 0, 0, 1, 1, 1, 2])

    def loss_of():
        means = (model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
        return torch.nn.functional.cross_entropy(head(means), targets)

    return {"losses": descend([*model.parameters(), *head.parameters()], loss_of)}


def check_export(encoder):
    train(*task(encoder))
    etude("export", "run", "-o", "out")
    model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained("out", output_loading_info=True)
    assert not any(report.values()), report
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    batch = tokenizer([PREFIX + source for source in SOURCES], padding=True, return_tensors="pt")
    ids = model.generate(batch.input_ids, attention_mask=batch.attention_mask)
    assert (
        tokenizer.batch_decode(ids, skip_special_tokens=True) == predict("run", "data.csv")["y_predictions"]
    )


if __name__ == "__main__":
    lines = []
    for name in [*CASES, "classifier"]:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["ETUDE_CACHE"] = f"{folder}/cache"
            t5(flan=name == "flan")
            results = text_to_text(name) if name in CASES else classifier()
            lines.append(f"{json.dumps(name)}: {json.dumps(results, separators=(',', ':'))}")
            if name in CASES:
                check_export(CASES[name][1])
            os.chdir(FOLDER)
    (FOLDER / "t5.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
