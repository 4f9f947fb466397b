"""The public tables that several parts use, and ways to cut them."""

from collections.abc import Container
from pathlib import Path

from commands import Json
from harness import Bench, dataset

RMSE = "root_mean_squared_error"
SPLITS = ("training", "validation", "test")
ADULT_TARGET, HOUSING_TARGET = "column_15", "median_house_value"
ADULT_NUMBERS = (1, 3, 5, 11, 12, 13)


def adult_inputs() -> list[Json]:
    number = {"type": "number", "preprocessing": {"normalization": "zscore"}}
    category = {"type": "category", "encoder": {"type": "onehot"}}
    return [{"name": f"column_{n}"} | (number if n in ADULT_NUMBERS else category) for n in range(1, 15)]


def adult_features() -> Json:
    return {"input_features": adult_inputs(), "output_features": [{"name": ADULT_TARGET, "type": "category"}]}


def read_lines(path: Path) -> tuple[str, list[str]]:
    header, *rows = filter(None, path.read_text().splitlines())
    return header, rows


def hold_out(bench: Bench, name: str, source: Path, held: Container[int]) -> tuple[Path, Path]:
    """Cuts a CSV with a record on each line into a training file and a test file."""
    header, rows = read_lines(source)

    def write(part: str, wanted: bool) -> Path:
        chosen = [row for number, row in enumerate(rows) if (number in held) == wanted]
        return bench.write(f"{name}-{part}.csv", "\n".join([header, *chosen, ""]))

    return write("training", False), write("test", True)


def housing(bench: Bench) -> tuple[Path, Path]:
    """Every fifth row is for the test."""
    source = dataset("california_housing/housing.csv")
    return hold_out(bench, "housing", source, range(0, len(read_lines(source)[1]), 5))


def split_rows(bench: Bench, data: Path) -> dict[str, list[int]]:
    """Of the latest run, counted from 0."""
    rows = {
        split: [int(next(iter(row.values()))) for row in bench.predict(data, "--split", split)]
        for split in SPLITS
    }
    first = min(map(min, rows.values()))
    return {split: [row - first for row in rows[split]] for split in SPLITS}
