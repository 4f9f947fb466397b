"""Pretrained tokenizers, against the `tokenizers` package, and as the tokenizers of features."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from mock_hub import Hub, use_hub
from support import BINARY, etude, floats, predict, refused, train, write_config, write_table
from tiny_tokenizers import (
    BERT,
    BYTE_LEVEL,
    CORPUS,
    METASPACE,
    added,
    byte_pairs,
    unigram,
    word_piece,
    write_tokenizer,
)

OLD_MODEL = Path(__file__).resolve().parent / "fixtures/1/subwords"
PARTS = [
    *CORPUS.split(),
    *[" "] * 30,
    *"\t\n\r\x01\x7f\x85\xa0\xad\u200b\u200d\u3000\ufffd\u0301\u0308\ufb01\uff21▁_-'İẞΣÅ½²¿—\u2019$😀🇩🇪あ𠀀",
    *["  ", "\n\n", "\r\n", "e\u0301", "'ll", "'S", "a" * 21, "👩\u200d👩\u200d👧", "\u1112\u1161\u11ab"],
    *["[MASK]", "[mask]", "</s>", "<unk>", "<x>", "<x>y", "<l>", "<r>", "Word", "WORD"],
]
TEXTS = ["", *PARTS, *("".join(random.Random(seed).choices(PARTS, k=12)) for seed in range(400))]


def with_added_tokens(content):
    first = len(content["model"]["vocab"])
    flags = {"<x>": {"special": False}, "<x>y": {}, "<l>": {"lstrip": True}, "<r>": {"rstrip": True}}
    flags |= {"Word": {"single_word": True, "normalized": True, "special": False}}
    tokens = [added(token, first + place, **flags[token]) for place, token in enumerate(flags)]
    return content | {"added_tokens": content["added_tokens"] + tokens}


def with_model(content, **keys):
    return content | {"model": content["model"] | keys}


def normalizers(*steps):
    return {
        "type": "Sequence",
        "normalizers": [{"type": step} if isinstance(step, str) else step for step in steps],
    }


WORD_PIECE, UNIGRAM, BYTE_PAIRS = word_piece(), unigram(), byte_pairs()
SPACED = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, METASPACE]}
STRIP = {"type": "Strip", "strip_left": True, "strip_right": True}
KINDS = {
    "bert": WORD_PIECE,
    "cased": with_added_tokens(WORD_PIECE) | {"normalizer": BERT | {"lowercase": False}},
    "words": WORD_PIECE
    | {
        "normalizer": normalizers("NFD", "Lowercase", "StripAccents"),
        "pre_tokenizer": {"type": "Whitespace"},
        "decoder": None,
    },
    "flan": UNIGRAM,
    "t5": with_added_tokens(UNIGRAM) | {"pre_tokenizer": SPACED},
    "first": UNIGRAM
    | {
        "normalizer": normalizers("Nmt", "NFKC"),
        "pre_tokenizer": METASPACE | {"prepend_scheme": "first", "split": False},
    },
    "never": UNIGRAM
    | {
        "normalizer": normalizers("NFKD", STRIP, {"type": "Prepend", "prepend": "▁"}),
        "pre_tokenizer": METASPACE | {"prepend_scheme": "never"},
    },
    "roberta": with_added_tokens(BYTE_PAIRS),
    "prefixed": BYTE_PAIRS
    | {
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True},
        "post_processor": BYTE_LEVEL,
    },
    "characters": with_model(BYTE_PAIRS, unk_token="<unk>", fuse_unk=True, ignore_merges=True)
    | {"pre_tokenizer": {"type": "WhitespaceSplit"}, "decoder": None},
}


def cut_up(path, texts):
    Path("texts").write_bytes("".join(f"{text}\0" for text in texts).encode())
    done = subprocess.run([BINARY.parent / "tokenize", path, "texts"], capture_output=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()[1:]]


@pytest.mark.parametrize("kind", KINDS)
def test_ids_and_decoded_texts_are_the_package_s_in_both_versions_of_the_format(kind):
    first = write_tokenizer(KINDS[kind])
    Tokenizer.from_file(first).save("second.json")
    theirs = Tokenizer.from_file(first).compile()
    expected = [[list(found.ids), theirs.decode(found)] for found in map(theirs.encode, TEXTS)]
    for path in (first, "second.json"):
        for text, own, truth in zip(TEXTS, cut_up(path, TEXTS), expected, strict=True):
            assert own == truth, (path, text)


def test_broken_characters_are_decoded_as_the_package_does():
    lacking = {token: number for token, number in BYTE_PAIRS["model"]["vocab"].items() if token not in "ðĺ"}
    path = write_tokenizer(with_model(BYTE_PAIRS, vocab=lacking))
    theirs = Tokenizer.from_file(write_tokenizer(BYTE_PAIRS, "whole")).compile()
    results = cut_up(path, ["a😀b", "\u4e18x\u4e18", "\u0418"])
    assert [text for _, text in results] == [theirs.decode(ids) for ids, _ in results]
    assert all("\ufffd" in text for _, text in results)


@pytest.mark.parametrize("kind", ["flan", "roberta"])
def test_a_very_long_word_takes_no_quadratic_time(kind):
    path, text = write_tokenizer(KINDS[kind]), "ab" * 50_000
    assert cut_up(path, [text])[0][0] == list(Tokenizer.from_file(path).compile().encode(text).ids)


def reviews(folder="pretrained", **preprocessing):
    """The arguments that train a classifier of texts."""
    words = random.Random(0).choices(["the dog is", "a fox is", "things are", "the café is so"], k=80)
    labels = ["good", "bad"] * 40
    write_table(
        "data.csv", {"text": [f"{a} {b}" for a, b in zip(words, labels, strict=True)], "label": labels}
    )
    keys = {"tokenizer": "hf_tokenizer", "pretrained_model_name_or_path": folder} | preprocessing
    text = {"type": "text", "preprocessing": keys, "encoder": {"type": "embed", "embedding_size": 4}}
    return [
        "data.csv",
        "-c",
        write_config({"text": text}, {"label": "category"}, layers=(4,), trainer={"epochs": 15}),
    ]


def chances(run="run", data="data.csv"):
    return floats(predict(run, data)["label_probabilities_good"]).tolist()


def test_a_model_fetches_only_the_tokenizer_and_then_needs_neither_hub_nor_cache(monkeypatch, tmp_path):
    with Hub() as hub:
        use_hub(hub, tmp_path / "hf", monkeypatch)
        hub.publish(
            "acme/tiny", {"tokenizer.json": json.dumps(WORD_PIECE).encode(), "model.safetensors": b""}
        )
        assert train(*reviews("acme/tiny"))["metrics"]["test"]["label"]["accuracy"] == 1
        assert {request.file for request in hub.requests} == {"tokenizer.json"}
        hub.requests.clear()
        before = chances()
        train(*reviews("acme/tiny"), "--overwrite")
        shutil.rmtree("hf")
        assert chances() == before
        assert not hub.requests


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WORD_PIECE | {"version": "3.0"}, "version is neither"),
        (
            WORD_PIECE | {"pre_tokenizer": {"type": "Digits"}},
            "pre_tokenizer: the type 'Digits' is not supported",
        ),
        (
            WORD_PIECE | {"post_processor": {"type": "BertProcessing", "cls": ["x", 9999]}},
            "post_processor: an id",
        ),
        (WORD_PIECE | {"added_tokens": [added("x", 2**40)]}, "is too large"),
        (with_model(WORD_PIECE, type="WordLevel"), "model: the type 'WordLevel' is not supported"),
        (with_model(WORD_PIECE, vocab={"a": 0, "b": 0}), "the token 'b' has no id of its own"),
        (with_model(WORD_PIECE, unk_token="?!"), "model: 'unk_token'"),
        (with_model(UNIGRAM, unk_id=-1), "model: 'unk_id'"),
        (with_model(UNIGRAM, byte_fallback=True), "byte_fallback is not supported"),
        (UNIGRAM | {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "////////"}}, "charsmap"),
        (
            UNIGRAM | {"normalizer": {"type": "Replace", "pattern": {"Regex": "("}, "content": ""}},
            "'pattern'",
        ),
        (with_model(BYTE_PAIRS, merges=["Ġ Ġ", "q q"]), "merge 2 does not make a token"),
        (with_model(BYTE_PAIRS, dropout=0.1), "BPE with dropout is not supported"),
        ([], "'model.vocab' is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_unsupported_file_is_refused_by_name(content, message):
    write_tokenizer(content)
    said = refused("train", *reviews())
    assert "pretrained/tokenizer.json: " in said
    assert message in said


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"pretrained_model_name_or_path": None},
            "tokenizer: hf_tokenizer needs pretrained_model_name_or_path",
        ),
        ({"pretrained_model_name_or_path": "."}, ". has no tokenizer.json"),
        ({"tokenizer": "space"}, "pretrained_model_name_or_path: it needs"),
        ({"tokenizer": "space", "pretrained_model_name_or_path": None, "prefix": "a"}, "prefix: it needs"),
        ({"most_common": 9}, "most_common: a pretrained tokenizer keeps its own vocabulary"),
    ],
)
def test_keys_that_would_do_nothing_are_refused(keys, message):
    write_tokenizer(WORD_PIECE)
    assert message in refused("train", *reviews(**keys))


def test_a_text_that_cannot_be_spelt_is_refused_with_its_line():
    write_tokenizer(with_model(UNIGRAM, unk_id=None))
    train(*reviews())
    said = etude("predict", "run", write_table("new.csv", {"text": ["good", "ø"]}), status=2).stderr
    assert "new.csv:3" in said
    assert "no token for the unknown" in said


def test_an_old_model_predicts_as_it_did():
    expected = json.loads((OLD_MODEL / "expected.json").read_text())
    data = write_table("data.csv", {"text": list(expected)})
    assert chances(OLD_MODEL, data) == pytest.approx(list(expected.values()), rel=1e-4)


def add_old_model():
    write_tokenizer(WORD_PIECE)
    train(*reviews(prefix="so: "))
    shutil.copytree("run/model", OLD_MODEL)
    texts = ["The dog is GOOD", "a bad café"]
    expected = dict(zip(texts, chances(data=write_table("new.csv", {"text": texts})), strict=True))
    (OLD_MODEL / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["ETUDE_CACHE"] = scratch
        sys.exit(add_old_model())
