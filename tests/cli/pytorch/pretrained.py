"""Writes pretrained.json. It also checks that transformers loads Etude's exports, and agrees with them."""

import json
import os
import tempfile

import numpy as np
import timm
import torch
import transformers
from safetensors.torch import load_file
from timm.models.resnet import BasicBlock

from checkpoints import SIDE
from support import etude, train
from test_pretrained import CASES, EXPORTED, LABELS, PICTURES, TEXTS, digest_of_all, probabilities, task
from twins import FOLDER

TARGETS = torch.tensor(["abc".index(label) for label in LABELS])


class MeanOfStates(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = transformers.AutoModel.from_pretrained("base")
        self.head = torch.nn.Linear(self.body.config.hidden_size, 3)

    def forward(self, **batch):
        mask = batch["attention_mask"][..., None]
        return self.head((self.body(**batch).last_hidden_state * mask).sum(1) / mask.sum(1))


def narrow_resnet18():
    """timm's first layer has a fixed width."""
    model = timm.models.ResNet(BasicBlock, (2, 2, 2, 2), num_classes=3, channels=(4, 8, 16, 32))
    model.conv1, model.bn1 = torch.nn.Conv2d(3, 4, 7, 2, 3, bias=False), torch.nn.BatchNorm2d(4)
    model.layer1[0] = BasicBlock(4, 4)
    found = model.load_state_dict(load_file("base/model.safetensors"), strict=False)
    assert not found.unexpected_keys
    assert set(found.missing_keys) == {"fc.weight", "fc.bias"}
    return model


def twin(name):
    """The model, and its inputs."""
    if name.endswith("resnet18"):
        transform = timm.data.create_transform(SIDE, interpolation="bicubic", crop_pct=0.95)
        return narrow_resnet18(), {"x": torch.stack([transform(picture) for picture in PICTURES]).double()}
    if name == "resnet50":
        processor = transformers.ConvNextImageProcessorPil.from_pretrained("base")
        model = transformers.AutoModelForImageClassification.from_pretrained("base", num_labels=3)
        return model, {"pixel_values": processor(PICTURES, return_tensors="pt").pixel_values.double()}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file="base/tokenizer.json", pad_token="[PAD]")
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False)
    if name.endswith("mean"):
        return MeanOfStates(), batch
    return transformers.AutoModelForSequenceClassification.from_pretrained("base", num_labels=3), batch


def logits(model, batch):
    result = model(**batch)
    return getattr(result, "logits", result)


def descend(name, steps, rate):
    model, batch = twin(name)
    model.double().train("resnet" in name and "frozen" not in name)  # the text models' is only dropout
    head = [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]
    for parameter in head.parameters():
        torch.nn.init.zeros_(parameter)
    optimizer = torch.optim.SGD((head if "frozen" in name else model).parameters(), lr=rate)
    losses = []
    for _ in range(steps):
        loss = torch.nn.functional.cross_entropy(logits(model, batch), TARGETS)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(round(loss.item(), 7))
    found = logits(model.eval(), batch).softmax(1).detach().numpy()
    results = {"losses": losses, "probabilities": found.round(6).tolist()}
    if name in EXPORTED:
        tensors = {key: value.numpy() for key, value in model.state_dict().items() if value.ndim}
        results |= {"class": type(model).__name__, "tensors": np.round(digest_of_all(tensors), 5).tolist()}
    return results


def check_export(name):
    train(*task(*CASES[name][1:]))
    etude("export", "run", "-o", "out")
    is_image = "resnet" in name
    classifier = transformers.pipeline("image-classification" if is_image else "text-classification", "out")
    answers = classifier(PICTURES if is_image else TEXTS, top_k=3)
    found = [[item["score"] for item in sorted(row, key=lambda item: item["label"])] for row in answers]
    np.testing.assert_allclose(found, probabilities(), rtol=0, atol=3e-3 if is_image else 1e-5)
    if is_image:  # where a margin is odd, transformers' crop lies a pixel from timm's
        (pixels,) = twin(name)[1].values()
        found = classifier.model(pixels.float()).logits.softmax(1).detach()
        np.testing.assert_allclose(found, probabilities(), rtol=0, atol=1e-5)


if __name__ == "__main__":
    lines = []
    for name, (write, _, steps, rate) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["ETUDE_CACHE"] = f"{folder}/cache"
            write()
            lines.append(
                f"{json.dumps(name)}: {json.dumps(descend(name, steps, rate), separators=(',', ':'))}"
            )
            if name in EXPORTED or name == "resnet18":
                check_export(name)
            os.chdir(FOLDER)
    (FOLDER / "pretrained.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
