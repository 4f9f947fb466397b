"""Small tokenizer.json files of each kind, learnt from a few sentences."""

import base64
import itertools
import json
import math
import struct
from collections import Counter
from pathlib import Path

CORPUS = (
    "The quick brown fox doesn't jump over the lazy dog, and we're glad it's so. A naive cafe owner's "
    "café sells 12 or 345 good things; the other sells bad things! summarize: aaaa ababab привет 中文 한국"
)
ALPHABET = sorted(set(CORPUS + CORPUS.lower()) - {" "})
BYTES = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTE_LETTERS = {byte: chr(byte) for byte in BYTES} | {
    byte: chr(256 + place) for place, byte in enumerate(byte for byte in range(256) if byte not in BYTES)
}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
BERT = {
    "type": "BertNormalizer",
    "clean_text": True,
    "handle_chinese_chars": True,
    "strip_accents": None,
    "lowercase": True,
}


def added(content, number, **flags):
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": number, "content": content, "special": True} | plain | flags


def pieces(words, count):
    found = Counter(
        word[start:end] for word in words for start, end in itertools.combinations(range(len(word) + 1), 2)
    )
    return [(piece, times) for piece, times in found.most_common() if 1 < len(piece) < 7][:count]


def learn_merges(words, count):
    merges, words = [], [list(word) for word in words]
    for _ in range(count):
        ((pair, _),) = Counter(pair for word in words for pair in itertools.pairwise(word)).most_common(1)
        merges.append(pair)
        for word in words:
            for place in range(len(word)):
                if tuple(word[place : place + 2]) == pair:
                    word[place : place + 2] = ["".join(pair)]
    return merges


def precompiled(replacements):
    """A double-array trie in which each node's children have a block of their own."""
    units, texts = [0] * 256, bytearray()

    def add(place, keys):
        block = len(units)
        units.extend([0] * 256)
        units[place] |= (place ^ block) << 10
        if b"" in keys:
            units[place] |= 1 << 8
            units[block] = 1 << 31 | len(texts)
            texts.extend(keys[b""].encode() + b"\0")
        for byte in sorted({key[0] for key in keys if key}):
            units[block ^ byte] = byte
            add(block ^ byte, {key[1:]: text for key, text in keys.items() if key and key[0] == byte})

    add(0, {key.encode(): text for key, text in replacements.items()})
    packed = struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + texts
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(packed).decode()}


def document(model, specials, **sections):
    absent = dict.fromkeys(
        ("truncation", "padding", "normalizer", "pre_tokenizer", "post_processor", "decoder")
    )
    tokens = [added(token, number) for number, token in enumerate(specials)]
    return {"version": "1.0", "added_tokens": tokens, "model": model} | absent | sections


def numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def word_piece():
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens = [*ALPHABET, "good", "bad", *(piece for piece, _ in pieces(CORPUS.lower().split(), 60))]
    vocabulary = numbered([*specials, *tokens, *(f"##{token}" for token in tokens)])
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    return document(
        model | {"max_input_chars_per_word": 20, "vocab": vocabulary},
        specials,
        normalizer=BERT,
        pre_tokenizer={"type": "BertPreTokenizer"},
        post_processor={"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        decoder={"type": "WordPiece", "prefix": "##", "cleanup": True},
    )


def unigram(replacements=None):
    specials = ["<pad>", "</s>", "<unk>"]
    found = [(letter, 2) for letter in ["▁", *ALPHABET]] + pieces(
        [f"▁{word}" for word in CORPUS.split()], 120
    )
    vocabulary = [[token, 0.0] for token in specials]
    vocabulary += [[piece, math.log(times / 50)] for piece, times in found]
    single = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "</s>", "type_id": 0}}]
    pair = [*single, {"Sequence": {"id": "B", "type_id": 0}}]
    end = {"</s>": {"id": "</s>", "ids": [1], "tokens": ["</s>"]}}
    usual = {"\ufb01": "fi", "e\u0301": "é", "\uff21": "A", "\t": " ", "\n": " ", "\x01": "", "\u3000": " "}
    squeeze = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
    return document(
        {"type": "Unigram", "unk_id": 2, "vocab": vocabulary},
        specials,
        normalizer={"type": "Sequence", "normalizers": [precompiled(replacements or usual), squeeze]},
        pre_tokenizer=METASPACE,
        post_processor={"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": end},
        decoder=METASPACE,
    )


def byte_pairs():
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    merges = learn_merges(
        [[BYTE_LETTERS[byte] for byte in f" {word}".encode()] for word in CORPUS.split()], 70
    )
    merges += [("Ġ", "Ġ"), ("'", "t"), ("Ċ", "Ċ")]
    vocabulary = numbered([*specials, *BYTE_LETTERS.values(), *map("".join, merges)])
    frame = {"cls": ["<s>", 0], "sep": ["</s>", 2], "trim_offsets": True, "add_prefix_space": False}
    return document(
        {"type": "BPE", "vocab": vocabulary, "merges": [" ".join(pair) for pair in merges]},
        specials,
        pre_tokenizer=BYTE_LEVEL,
        post_processor={"type": "RobertaProcessing"} | frame,
        decoder=BYTE_LEVEL,
    )


def write_tokenizer(content, folder="pretrained"):
    Path(folder).mkdir(exist_ok=True)
    path = Path(folder, "tokenizer.json")
    path.write_text(json.dumps(content))
    return path
