"""What a command gives back."""

from collections.abc import Mapping
from typing import Any


class Result(dict[str, Any]):
    """The document that the command prints with --json. It is shown as the command's text."""

    def __init__(self, document: Mapping[str, Any], text: str = "") -> None:
        super().__init__(document)
        self.text = text.rstrip()

    def __repr__(self) -> str:
        return self.text or super().__repr__()
