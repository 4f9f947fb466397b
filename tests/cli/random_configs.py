"""Random configs for the table of `specimens`. The schema drives them, so a new key takes part by itself."""

import re

from reference import sections
from specimens import CLASSES

CELLS = {
    "vector": ["", "1", "1 2 3"],
    "date": ["", "2021-03-04"],
    "timeseries": ["", "1", "1 2 3"],
    "category": ["red", "other"],
}
METRICS = dict.fromkeys(["number", "vector", "timeseries"], "r2") | {"binary": "roc_auc", "set": "jaccard"}
METRICS |= {"category": "hits_at_k", "sequence": "rougeL", "text": "bleu", "image": "mean_iou"}
CHECKPOINTS_OF = {name: [name] for name in ("bert", "distilbert", "roberta")}
CHECKPOINTS_OF |= {"t5": ["t5", "flan"], "auto_transformer": ["bert", "t5", "roberta"]}
# Left out, since they would only be refused or are drawn together with what they must agree with.
APART = {"name", "column", "active", "tied", "dependencies", "initial_model", "window_size", "horizon"}
APART |= {"model_type", "pretrained_model_name_or_path", "vocab_size", "reader", "folds", "fold"}
APART |= {"input_features", "output_features", "defaults", "hyperopt", "seconds_per_checkpoint"}
APART |= {"points_to_evaluate", "max_t"}
# Seldom drawn, since most values are refused.
RARE = re.compile(
    r"wsd_.*|crop_fraction|clean_up.*|vector_size|num_classes|prefix|effective_batch.*|max_batch.*|nesterov"
    r"|.*_per_worker|worker_scale|.*sample_m.*|sample_size|dampening|infer_image.*|checkpoints_per.*"
)
# What pretrained weights fix.
SHAPES = re.compile(
    r"hidden_size|.*_heads|intermediate_size|max_position.*|type_vocab.*|d_.*|relative_.*|layer_norm_eps"
    r"|hidden_act|pad_.*|feed_.*|tie_.*"
)


class Draw:
    """`density` is the share of keys that are set."""

    def __init__(self, chance, files):
        self.chance, self.files = chance, files
        self.density = chance.choice([0.03, 0.1, 0.2, 0.35])
        self.inputs, self.outputs = [], []

    def one_of(self, *values):
        return self.chance.choice(values)

    def sometimes(self, share):
        return self.chance.random() < share

    def whole(self, key):
        if re.search(r"heads$", key.name):
            return self.one_of(1, 2, 4)
        if re.search(r"hidden_size|d_model|attention_embedding_size", key.name):
            return self.one_of(4, 8, 20)
        if re.search(
            r"layers|blocks|depth|stride|dilation|epochs|padding|pool.*size|kernel|steps$", key.name
        ):
            return int(key.bounds[0]) + self.one_of(0, 0, 1, 1, 2)
        return int(min(key.bounds[0] + self.one_of(0, 1, 2, 3, 4, 6, 15, 32), key.bounds[1]))

    def number(self, key):
        least, most = max(key.bounds[0], -2), min(key.bounds[1], max(key.bounds[0], 0) + 2)
        return self.one_of(least, most) if self.sometimes(0.1) else round(self.chance.uniform(least, most), 3)

    def special(self, name, kind):
        """The values of keys that their type alone does not describe."""
        outputs = [output["name"] for output in self.outputs]
        return {
            "fill_value": CELLS.get(kind, [-1.5, 3] if kind == "number" else ["cat dog", "zebra", ""]),
            **({"tokenizer": ["space"]} if kind == "timeseries" else {}),
            "fallback_true_label": ["a", "b"],
            "datetime_format": ["%Y-%m-%d"],
            "prefix": ["the cat "],
            "clip": [[0.5, 2], [-1, 0]],
            "class_weights": [{"1": 2}, [1, 0, 3]] if kind == "image" else [{CLASSES[0]: 0.5}],
            "ignore_class": ["1", "auto", None],
            "model_variant": [18, 34, 50],
            "out_channels": [1, 2, 3, 5],
            "threads": [1, 2],
            "shards": [1, 2, 3, 5],
            "max_batch_size": [64],
            "stack_depth": [1, 2],
            "min_count": [2, 3],
            "num_channels": [1, 2, 3, 4],
            "height": [7, 32, 32, 37],
            "width": [8, 32, 33, 35],
            "vector_size": [3],
            "betas": [[0.5, 0.9], [0, 0]],
            "learning_rate": [0, 0.001, 0.01, 0.02],
            "max_lr": [0.02],
            "eta_min": [0.0001],
            "div_factor": [2, 10],
            "final_div_factor": [1, 10],
            "train_steps": [1, 4, 7],
            "batch_size": [1, 3, 5, 8, 16, 17, 64],
            "bucketing_field": [
                feature["name"] for feature in self.inputs + self.outputs if is_long(feature)
            ],
            "layers_to_freeze_regex": ["bias", r"^encoders\.", "^combiner", "weight$"],
            "validation_field": [*outputs, "combined"],
            "validation_metric": ["loss", METRICS[self.outputs[0]["type"]] if self.outputs else "loss"],
            "increase_batch_size_eval_metric": ["loss"],
            "reduce_eval_metric": ["loss"],
            "sample_weight_column": ["weight"],
            "sample_size": [15, 30],
            "sample_ratio": [0.5, 0.9],
            "probabilities": [[0.6, 0.2, 0.2], [0.8, 0, 0.2], [0.7, 0.3, 0], [1, 0, 0]],
        }.get(name)

    def item(self, key, kind):
        if key.kind == "section":
            return self.section(key.section, kind)
        if key.kind == "text" and key.name == "padding":
            return self.one_of("same", "valid", 1, [0, 2])
        draw = {"whole": self.whole, "number": self.number, "boolean": lambda _: self.sometimes(0.5)}
        draw["choice"] = lambda key: self.chance.choice(key.choices)
        assert key.kind in draw, f"Draw.special needs values for {key.name}"
        return draw[key.kind](key)

    def value(self, key, kind):
        if (values := self.special(key.name, kind)) is not None:
            return self.chance.choice(values or [None])
        if key.is_nullable and self.sometimes(0.15):
            return None
        if key.is_list:
            return [self.item(key, kind) for _ in range(self.chance.randint(1, 3))]
        return self.item(key, kind)

    def section(self, schema, kind=None, variant=None):
        if schema.variants and not variant:
            variant = self.chance.choice(list(schema.variants))
        drawn = {"type": variant} if variant else {}
        for key in schema.keys_of(variant).values():
            share = 0.9 if key.name in ("encoder", "decoder", "combiner") else self.density
            if key.name in ("preprocessing", "loss", "optimizer", "learning_rate_scheduler"):
                share = 0.6
            if is_costly(key):
                share = 1
            if key.name not in APART and self.sometimes(share / 15 if RARE.fullmatch(key.name) else share):
                drawn[key.name] = self.value(key, kind)
        return drawn

    def feature(self, side, kind, name):
        feature = {"name": name} | self.section(sections()[side], kind, kind)
        if name != (column := kind if side == "input_features" else f"{kind}_target"):
            feature["column"] = column
        self.mend_pretrained(feature)
        if kind == "timeseries" and self.sometimes(0.25):
            key = "window_size" if side == "input_features" else "horizon"
            feature.setdefault("preprocessing", {})[key] = self.one_of(1, 2, 5)
            feature["column"] = "signal"
        return feature

    def mend_pretrained(self, feature):
        """Names a tiny checkpoint, whose sizes mostly stay."""
        encoder, preprocessing = feature.get("encoder", {}), feature.get("preprocessing", {})
        names = CHECKPOINTS_OF.get(encoder.get("type"), [])
        if encoder.get("type") == "resnet":
            names = ["resnet"] if encoder.pop("use_pretrained", self.sometimes(0.4)) else []
            encoder.setdefault("model_variant", 18)
        if names:
            encoder["pretrained_model_name_or_path"] = str(self.files / self.chance.choice(names))
            for name in ("tokenizer", "most_common", "min_count"):
                preprocessing.pop(name, None)
            for name in list(encoder) if encoder.get("use_pretrained", True) else []:
                if SHAPES.fullmatch(name) or name in ("model_variant", "out_channels"):
                    del encoder[name]
        if preprocessing.get("tokenizer") == "hf_tokenizer":
            preprocessing["pretrained_model_name_or_path"] = str(self.files / "t5")

    def add_input(self, kind, **keys):
        name = f"{kind}{len(self.inputs)}"
        feature = self.feature("input_features", kind, name) | keys
        twins = [other for other in self.inputs if other["type"] == kind]
        if twins and self.sometimes(0.5):
            leader = self.chance.choice(twins)
            feature |= {"tied": leader["name"], "preprocessing": dict(leader.get("preprocessing", {}))}
        self.inputs.append(feature)
        return feature

    def add_output(self, kind):
        """With the input that its decoder reads."""
        feature = self.feature("output_features", kind, f"y{len(self.outputs)}")
        decoder = feature.get("decoder", {}).get("type")
        if self.outputs and self.sometimes(0.4):
            feature["dependencies"] = [self.chance.choice(self.outputs)["name"]]
        self.outputs.append(feature)
        if kind == "image":
            self.add_encoded("image", decoder or "unet")
        elif decoder == "t5":
            self.add_encoded("text", "t5")
            feature.get("preprocessing", {}).pop("tokenizer", None)
        elif decoder == "tagger":
            source = self.add_encoded("sequence", self.one_of("embed", "rnn", "transformer", "parallel_cnn"))
            source["preprocessing"] = {"missing_value_strategy": "drop_row"}
            feature |= {"column": "tags", "preprocessing": {}}
        elif decoder and "generator" in decoder and self.sometimes(0.7):
            self.add_input(self.one_of("text", "sequence", "timeseries"))

    def add_encoded(self, kind, encoder):
        schema = sections()[f"input_features[{kind}].encoder"]
        feature = self.add_input(kind, encoder=self.section(schema, kind, encoder))
        self.mend_pretrained(feature)
        return feature

    def config(self):
        for _ in range(self.one_of(1, 1, 1, 2, 2, 3)):
            kinds = list(sections()["output_features"].variants)
            self.add_output(self.chance.choices(kinds, [0.3 if kind == "image" else 1 for kind in kinds])[0])
        for _ in range(self.one_of(0, 0, 1, 2) if self.inputs else self.one_of(1, 1, 2, 3, 4)):
            self.add_input(self.chance.choice(list(sections()["input_features"].variants)))
        if self.sometimes(0.15):
            self.add_input(self.inputs[0]["type"])
        config = {"input_features": self.inputs, "output_features": self.outputs}
        config |= self.section(sections()[""])
        config["trainer"] = {"epochs": 2, "batch_size": 8} | self.section(sections()["trainer"])
        if any(map(is_long, self.outputs)) and config.get("combiner", {}).get("type") == "tabm":
            config["combiner"] = self.section(sections()["combiner"], variant="concat")
        split = config.get("preprocessing", {}).get("split", {})
        if column := {"stratify": "group", "hash": "group", "datetime": "time"}.get(split.get("type")):
            split["column"] = column
        return config


def is_long(feature):
    return feature["type"] in ("text", "sequence")


def is_costly(key):
    """A width, whose default would take too long."""
    names = r"(?!max_|infer_).*(size|filters|channels|d_model|heads|depth)"
    return re.fullmatch(names, key.name) and isinstance(key.default, int) and key.default > 3
