"""Changes a key of the schema in a small config, and sees what follows. `effects.py PATTERN` tries each key
at every place whose path matches.

A rule below matches the end of a path such as `input_features[text].encoder[rnn].dropout`. The first applies.
"""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from random_configs import CHECKPOINTS_OF, is_costly
from reference import Key, sections
from specimens import ENVIRONMENT, working_in, write_data, write_files
from studies import RATE, table
from support import BINARY, PATIENCE, etude, history, weights

PRETRAINED = r"encoder\[(\w*bert\w*|t5|auto_transformer)\]"

# The value to try, where the key's type suggests none that shows.
VALUES = {
    r"\[number\]\.(name|column)": "signal",
    r"tied": "first",
    r"dependencies": ["first"],
    r"\[number\].*fill_value": 3,
    r"\[(vector|timeseries)\].*fill_value": "1 2 3",
    r"\[date\].*fill_value": "2021-03-04",
    r"\[category\].*fill_value": "red",
    r"fill_value": "cat dog",
    r"fallback_true_label": "a",
    r"datetime_format": "%d.%m.%Y",
    r"\[(t5|auto_transformer)\]\.pretrained_\w+": "files/flan",
    r"\[resnet\]\.pretrained_\w+": "files/resnet",
    r"\[bert\]\.pretrained_\w+": "files/headless",
    r"pretrained_\w+": "files/bert",
    r"prefix": "the cat ",
    r"\[text\].*tokenizer": "characters",
    r"clip": [1.4, 1.5],
    r"\[image\].*class_weights": [1, 0, 3],
    r"class_weights": {"red": 0.5},
    r"ignore_class": "1",
    r"num_classes": 5,
    r"\[image\].*\.padding": "same",
    r"\[image\].*pool_(padding|stride)|(hidden|decoder)_layers|\[(t5|auto_transformer)\]\.num_layers": 1,
    r"heads": 4,
    r"pool_size": 3,
    r"pool_strides": 1,
    r"model_variant": 34,
    rf"{PRETRAINED}\.reduce_output": "max",
    r"betas": [0.5, 0.9],
    r"d_model|hidden_size|attention_embedding_size": 24,
    r"vocab_size": 200,
    r"max_position_embeddings|relative_attention_max_distance": 30,
    r"tie_word_embeddings": False,
    r"num_channels": 1,
    r"random_blur\]\.kernel_size": 5,
    r"\.(height|width|infer_image_max_\w+)": 12,
    r"outlier_threshold|\.threshold|clip(norm|value)": 0.1,
    r"input.*min_count": 9,
    r"min_count": 7,
    r"beam_length_penalty": 0,
    r"probabilities": [0.5, 0.3, 0.2],
    r"image_sample_size|early_stop|patience": 1,
    r"sample_size|max_batch_size": 16,
    r"effective_batch_size": 24,
    r"sample_weight_column": "weight",
    r"split\[(stratify|hash)\]\.column": "group",
    r"split\[\w+\]\.column": "order",
    r"bucketing_field": "sequence",
    r"layers_to_freeze_regex": "bias",
    r"initial_model": "initial",
    r"validation_field|output_feature": "first",
    r"validation_metric": "hits_at_k",
    r"metric": "mean_absolute_percentage_error",
    r"format": "lines",
    r"delimiter": "tab",
    r"header": False,
    r"encoding": "utf-16le",
    r"missing_values": ["red"],
    r"points_to_evaluate": [{"trainer.learning_rate": 0.002}],
    r"max_prediction_us|time_budget_s": 1e-9,
    r"max_parameters": 1,
    r"num_samples|max_t": 5,
    r"min_samples_required": 20,
}

DENSE, RANDOM = {"num_fc_layers": 1}, {"use_pretrained": False}
# What a key needs beside it to have an effect. Without that, it must be refused or get a notice.
NEEDS = {
    r"output.*padding_value|fill_value": {"missing_value_strategy": "fill_with_const"},
    r"outlier_threshold": {"outlier_strategy": "fill_with_mean"},
    r"crop_fraction": {"resize_method": "resize_and_crop"},
    r"preprocessing\.(pretrained_\w+|prefix|clean_up\w+)": {
        "tokenizer": "hf_tokenizer",
        "pretrained_model_name_or_path": "files/t5",
    },
    r"\[resnet\]\.trainable": {"pretrained_model_name_or_path": "files/resnet"},
    rf"{PRETRAINED}\.(\w+_(size|heads|eps|act|embeddings|id)|d_\w+|feed_\w+|rel\w+)": RANDOM,
    r"conv_norm_params\.\w+": {"conv_norm": "batch"},
    r"fc_norm_params\.\w+": DENSE | {"fc_norm": "batch"},
    r"norm_params\.\w+": DENSE | {"norm": "batch"},
    r"recurrent_dropout": {"num_layers": 2, "num_rec_layers": 2},
    r"\.(filter_size|pool_size)": {"num_conv_layers": 1},
    r"pool_(function|strides|padding)": {"pool_size": 4, "num_conv_layers": 1},
    r"residual": {"num_fc_layers": 2},
    r"beam_length_penalty": {"beam_width": 4},
    r"attention_(embedding_size|num_heads)": {"use_attention": True},
    r"\.(fc_\w+|output_size|activation|dropout|norm|use_bias|\w+s_initializer)": DENSE,
    r"dampening|nesterov": {"momentum": 0.5},
    r"decay_(rate|steps)|staircase": {"decay": "exponential"},
    r"t_0|t_mult|eta_min": {"decay": "cosine"},
    r"max_lr|pct_start|div_factor": {"decay": "one_cycle"},
    r"inverse_sqrt_\w+": {"decay": "inverse_sqrt"},
    r"wsd_\w+": {"decay": "wsd"},
    r"polynomial_\w+": {"decay": "polynomial"},
    r"reduce_(on_plateau_|eval)\w+": {"reduce_on_plateau": 9},
    r"increase_batch_size_(on_plateau_|eval)\w+": {"increase_batch_size_on_plateau": 9},
    r"regularization_type": {"regularization_lambda": 0.1},
    r"worker_scale": {"learning_rate_scaling": "linear"},
    r"\.fold": {"folds": 3},
}

FIRST_INPUT = "input_features.1={name: first, type: number, column: signal, encoder: dense}"
FIRST_OUTPUT = "output_features.1={name: first, type: number, column: signal}"
AS_T5 = "input_features.0.encoder.pretrained_model_name_or_path=files/t5"
RESTLESS = "trainer={epochs: 14, learning_rate: 0.5, early_stop: -1}"
PATIENT = ["trainer.learning_rate_scheduler.reduce_on_plateau_patience=0"]
PATIENT += ["trainer.increase_batch_size_on_plateau_patience=0"]
# Assignments that give the key something to act on.
OCCASIONS = {
    r"\[stacked_parallel_cnn\].*pool_\w+": ["input_features.0.encoder.num_stacked_layers=1"],
    r"cnnrnn\]\.conv_layers\.pool_padding": ["input_features.0.encoder.pool_size=3"],
    r"decoder\[t5\]\.(num_)?fc_.*": [FIRST_INPUT],
    r"tied|input.*active": [FIRST_INPUT],
    r"dependencies|output.*active": [FIRST_OUTPUT],
    r"\[grid\]\.\w+": ["hyperopt.parameters={trainer.learning_rate: {space: quniform, q: 0.001}}"],
    r"output_feature": [FIRST_OUTPUT],
    r"validation_field": [FIRST_OUTPUT, RESTLESS, "output_features.1.loss.weight=0.001"],
    r"window_size": ["input_features.0.column=signal", "input_features.0.preprocessing.window_size=3"],
    r"horizon": ["output_features.0.column=signal", "output_features.0.preprocessing.horizon=3"],
    r"reduce_input": ["input_features.0={name: sequence, type: sequence, encoder: {reduce_output: null}}"],
    r"num_decoder_layers|tie_word_embeddings": [AS_T5, "output_features=[{name: text_target, type: text}]"],
    r"outlier_strategy": ["output_features.0.preprocessing.outlier_threshold=1"],
    r"sample_m\w+": ["output_features=[{name: binary_target, type: binary}]"],
    r"bucketing_field": ["input_features.0={name: sequence, type: sequence}"],
    r"schedule_epochs": ["trainer.learning_rate_scheduler.decay=linear"],
    r"mixed_precision|checkpointing": ["combiner={num_fc_layers: 9, output_size: 64, norm: layer}"],
    r"auto_transformer\]\.(dropout_rate|num_(layers|heads)|d_\w+|feed_\w+|rel\w+)": [AS_T5],
    r"validation_metric": [RESTLESS, "output_features=[{name: category_target, type: category}]"],
    r"_patience|early_stop": [RESTLESS],
    r"(reduce|increase)_(on|eval|batch)\w+": [RESTLESS, *PATIENT],
    r"max_batch_size": [RESTLESS, *PATIENT, "trainer.increase_batch_size_on_plateau=1"],
    r"learning_rate_scaling": ["trainer.worker_scale=4", "trainer.learning_rate_scaling=sqrt"],
    r"batch_size_per_worker": ["trainer.batch_size=auto"],
}

# These state a fact or set a limit, so their effect is a refusal.
FACTS = r"vector_size|datetime_format|\[timeseries\].*tokenizer|reader\.(?!missing)\w+|wsd_\w+"
FACTS += r"|model_type|pad_token_id|(distil|ro)bert\w*\]\.pretrained_\w+|goal|max_p\w+|time_budget_s"
# These have a notice as their only effect.
NEVER = r"output.*(\[timeseries\].*\.padding|infer_image_\w+)|\[timeseries\].*rnn\]\.dropout"
NEVER += r"|\[grid\]\.seed|\[resnet\]\.model_type"
# Keys that need a clock, a hub or other data, and the file that tests each.
ELSEWHERE = {
    r"seconds_per_checkpoint": "test_resume.py",
    r"\[resnet\]\.use_pretrained": "test_pretrained.py",
    r"clean_up_tokenization_spaces": "test_t5.py",
    r"\[(transformer_generator|t5)\]\.(beam_\w+|max_sequence_length)": "test_generation.py",
    r"day_first": "../data/test_dates.c",
    r"arrays|split_axis": "test_formats.py",
    r"trial_timeout_s|cpu_resources_per_trial": "test_tuning.py",
    r"max_concurrent_trials": "test_keys.py",
    r"parameters\.(mean|sd|q)": "../tune/test_space.c",
    r"parameters\.\w+": "test_search.py",
}


def rule(rules, path):
    return next((value for ending, value in rules.items() if re.search(f"({ending})$", path)), None)


@dataclass
class Place:
    """A key, and the (key, variant) of each section on the way to it."""

    way: tuple
    key: Key

    @property
    def path(self):
        steps = [key.name + (f"[{variant}]" if variant else "") for key, variant in self.way]
        return ".".join([*steps, self.key.name])

    def matches(self, ending):
        return re.search(f"({ending})$", self.path)


def places(way=()):
    """The keys that all features have are tried on numbers, and `defaults` leads to no further sections."""
    for key in (way[-1][0].section.keys_of(way[-1][1]) if way else sections()[""].keys).values():
        if len(way) == 1 and key.name in way[0][0].section.keys and way[0][1] not in (None, "number"):
            continue
        if key.kind != "section":
            yield Place(way, key)
        elif key.name != "defaults":
            for variant in key.section.variants or [None]:
                yield from places((*way, (key, variant)))


# ---- A config for each place ----


def small(schema, variant):
    keys = schema.keys_of(variant).values()
    section = {key.name: 1 if re.search("heads|depth", key.name) else 4 for key in keys if is_costly(key)}
    if schema.path.endswith("encoder") and variant in CHECKPOINTS_OF:
        section |= {"pretrained_model_name_or_path": f"files/{CHECKPOINTS_OF[variant][0]}", "trainable": True}
    return (
        section
        | ({"type": variant} if variant else {})
        | ({"model_variant": 18} if variant == "resnet" else {})
    )


def input_of(kind, variant=None):
    variant = variant or {"timeseries": "dense", "sequence": "embed", "text": "embed"}.get(kind)
    schema = sections()[f"input_features[{kind}].encoder"]
    return {"name": kind, "type": kind, "encoder": small(schema, variant or next(iter(schema.variants)))}


def output_of(kind, variant=None):
    """And the inputs that it needs."""
    schema = sections()[f"output_features[{kind}].decoder"]
    variant = variant or next(iter(schema.variants))
    name = "tags" if variant == "tagger" else f"{kind}_target"
    feature = {"name": name, "type": kind, "decoder": small(schema, variant)}
    if kind == "image" or variant == "t5":
        return feature, [input_of(kind, variant)]
    if kind in ("text", "sequence"):
        return feature, [input_of("sequence") | {"preprocessing": {"missing_value_strategy": "drop_row"}}]
    return feature, [input_of("number"), input_of("category")]


def sections_to(place):
    """A config, then its sections on the way to the key."""
    output, inputs = output_of("number")
    config = {"input_features": inputs, "output_features": [output], "combiner": {"type": "concat"}}
    config["trainer"] = {"epochs": 2, "batch_size": 12, "learning_rate": 0.05, "shards": 1, "threads": 1}
    chain, way = [config], place.way
    if place.path.startswith("hyperopt"):
        del config["trainer"]["epochs"]
        config["hyperopt"] = {"parameters": RATE, "executor": {"num_samples": 12, "max_concurrent_trials": 1}}
        config["hyperopt"]["executor"]["scheduler"] = {"max_t": 9}
    if way and way[0][0].name.endswith("features"):
        (side, kind), *way = way
        variant = way[0][1] if way and way[0][0].name.endswith("coder") else None
        if side.name == "input_features":
            feature = input_of(kind, variant)
        else:
            feature, config["input_features"] = output_of(kind, variant)
        config[side.name] = [feature]
        chain.append(feature)
    for key, variant in way:
        section = chain[-1].get(key.name, {}) | small(key.section, variant)
        chain[-1][key.name] = [section] if key.is_list else section
        chain.append(section)
        if key.name == "split" and variant in ("stratify", "hash", "datetime"):
            section["column"] = "time"
    return chain


def supply(place, chain, needs):
    """Each goes into the innermost section that takes it."""
    schemas = [sections()[""].keys] + [key.section.keys_of(variant) for key, variant in place.way]
    for name, value in needs.items():
        takers = [section for section, keys in zip(chain, schemas, strict=True) if name in keys]
        for section in takers[-1:]:
            section[name] = value
    if "pretrained_model_name_or_path" in needs or (
        chain[-1].get("type") == "resnet" and place.matches("_path")
    ):
        chain[-1].pop("out_channels", None)


def other_value(place, now):
    key = place.key
    if (value := rule(VALUES, place.path)) is not None:
        return value
    is_plain = key.kind not in ("text", "any") and not key.is_list
    assert is_plain, "VALUES lacks it"
    if key.kind == "boolean":
        return now is not True
    if key.kind == "choice":
        others = [choice for choice in key.choices if choice not in (now, "none", "zeros", "avg")]
        return others[-1] if others else None
    least, most = key.bounds
    candidates = [2, 3, int(least)] if key.kind == "whole" else [0.7, 0.4, 2.5]
    return next(value for value in candidates if value != now and least <= value <= most)


# ---- Trying ----


def set_up():
    """In the current folder."""
    run.cache_clear()
    write_data("data.csv", write_files("files"), rows=36)
    Path("config.yaml").write_text(json.dumps(sections_to(Place((), sections()[""].keys["seed"]))[0]))
    etude("train", "data.csv", "-c", "config.yaml", "-o", "initial")


OBSERVERS = {
    r"hyperopt.*": lambda _: table("run"),
    r"in_memory|checkpointing|eval_batch_size": lambda summary: summary["memory"]["parts"] | {"runtime": 0},
    r"decoder\[\w+\]\.(beam_\w+|max_sequence_length)": lambda _: etude("predict", "run", "data.csv").stdout,
    r"": lambda summary: (weights(), summary["metrics"], summary["engine"], history()),
}


@functools.cache
def run(config, assignments, observer):
    """A hash of what the run gave, or None if it was refused; and its messages."""
    tunes = "hyperopt" in config
    command = [BINARY, "tune" if tunes else "train", "data.csv", "-c", "config.yaml", "-o", "run", "--json"]
    command += ["--overwrite", "--threads=2", *(f"--set={a}" for a in assignments)]
    Path("config.yaml").write_text(config)
    shutil.rmtree("run", ignore_errors=True)
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode in (0, 2) or (tunes and re.search("failed|time was up", done.stderr)), done.stderr
    return None if done.returncode else hash(str(observer(json.loads(done.stdout)))), done.stderr


def run_at(place, needs, *value):
    """The value, if any, wins over the occasion's."""
    chain = sections_to(place)
    supply(place, chain, needs)
    assignments = rule(OCCASIONS, place.path) or []
    if value:
        steps = [f"{key.name}.0" if key.is_list else key.name for key, _ in place.way]
        assignments = [*assignments, ".".join([*steps, place.key.name]) + f"={json.dumps(*value)}"]
    return run(json.dumps(chain[0]), tuple(assignments), rule(OBSERVERS, place.path))


def check(place):
    """The key changes the result. Where it cannot, the user is told."""
    if file := rule(ELSEWHERE, place.path):
        assert place.key.name in Path(__file__).parent.joinpath(file).read_text(), f"{file} lacks it"
        return
    if len(place.key.choices) == 1 and place.key.default is not None and not place.key.is_nullable:
        return
    value = other_value(place, sections_to(place)[-1].get(place.key.name, place.key.default))
    for needs in ({}, rule(NEEDS, place.path) or {}):
        (before, told_before), (after, told) = run_at(place, needs), run_at(place, needs, value)
        assert before is not None, told_before
        notice = re.search(rf"\.({place.key.name}|\w*norm_params): has no effect.*", told)
        if after not in (None, before):
            assert not notice or notice[0] in told_before, f"{value} has an effect, but: {notice[0]}"
            return
        if place.matches(FACTS if after is None else NEVER) and (after is None or notice):
            return
        assert needs or after is None or notice, f"{value} is ignored without a word"
    raise AssertionError(told.splitlines()[-1] if after is None else f"{value} has no effect")


def faults(chosen):
    for place in chosen:
        try:
            check(place)
        except AssertionError as error:
            yield f"{place.path}: {error}"


def definitions():
    """The first place of each key. Sections that include the same keys share them."""
    first = {}
    for place in places():
        first.setdefault((place.key.name, place.key.takes, str(place.key.default), place.key.meaning), place)
    return list(first.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, working_in(folder):
        os.environ |= {"ETUDE_CACHE": f"{folder}/cache"} | ENVIRONMENT
        set_up()
        sys.exit("\n".join(faults(place for place in places() if re.search(sys.argv[1], place.path))) or 0)
