"""The config's schema, read from what `etude keys` prints."""

import functools
import math
import re
from dataclasses import dataclass, field

import yaml

from support import etude

ROW = re.compile(r"^\| `(\w+)` \| (.*?) \| (.*?) ?\| (.*)", re.MULTILINE)
LINK = re.compile(r"\[(\w+)\]\(#(\w*)\)")


@dataclass
class Key:
    name: str
    takes: str  # in the reference's words
    default: object
    required: bool
    meaning: str
    section: "Section | None" = None

    @property
    def is_list(self):
        return self.takes.startswith("list")

    @property
    def is_nullable(self):
        return "`null`" in self.takes or (self.default is None and not self.required)

    @property
    def kind(self):
        """section, choice, boolean, whole, number, text or any."""
        item = self.takes.rpartition("each: ")[2]
        return {"[": "section", "`": "choice"}.get(item[0]) or re.match(r"\w+", item)[0]

    @property
    def choices(self):
        return re.findall(r"`(.+?)`", self.takes.partition(";")[0])

    @property
    def bounds(self):
        """Both are allowed values."""
        limits = {words: float(value) for words, value in re.findall(r"(\w+) (-?\d[\d.e+-]*)", self.takes)}
        least = limits.get("least", limits.get("above", -math.inf) + 1e-3)
        return least, limits.get("most", limits.get("below", math.inf) - 1e-3)


@dataclass
class Section:
    path: str  # the first that leads to it
    keys: dict = field(default_factory=dict)
    variants: dict = field(default_factory=dict)

    def keys_of(self, variant):
        return self.keys | (self.variants[variant].keys if variant else {})


def read_default(cell):
    value = yaml.safe_load(cell.strip("`"))
    return float(value) if re.fullmatch(r"\de-\d+", str(value)) else value


def read_section(section, text, by_anchor):
    for name, takes, default, meaning in ROW.findall(text):
        links = {label: by_anchor[anchor] for label, anchor in LINK.findall(takes)}
        if name == "type" and links:
            section.variants = links
        else:
            required = default == "required"
            value = None if required else read_default(default or "{}")
            section.keys[name] = Key(name, takes, value, required, meaning, links.get("section"))


@functools.cache
def sections():
    """By path; the top level's is empty."""
    pieces = ["", *re.split(r"^#+ `(.+)`$", etude("keys").stdout, flags=re.MULTILINE)]
    found = {path: Section(path) for path in pieces[::2]}
    by_anchor = {re.sub(r"[.\[\]]", "", path): section for path, section in found.items()}
    for section, text in zip(found.values(), pieces[1::2], strict=True):
        read_section(section, text, by_anchor)
    return found
