"""From a CSV file to arrays for a model, with pandas and scikit-learn; and pyarrow's reader alone.

Arguments: the file of bench/large_files.py, threads. Imports are not timed.
"""

import json
import sys
import time

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import sklearn
from sklearn.preprocessing import OrdinalEncoder, StandardScaler


def main(path: str, threads: str) -> None:
    pa.set_cpu_count(int(threads))
    start = time.perf_counter()
    frame = pd.read_csv(path)
    read = time.perf_counter()
    frame = frame.drop(columns="order_id")
    numbers = frame.select_dtypes("number")
    StandardScaler().fit_transform(numbers)
    OrdinalEncoder().fit_transform(frame.drop(columns=numbers.columns))
    encoded = time.perf_counter()
    del frame, numbers

    arrow_start = time.perf_counter()
    pyarrow.csv.read_csv(path)
    seconds = {
        "pandas": read - start,
        "encoders": encoded - read,
        "pyarrow": time.perf_counter() - arrow_start,
    }
    versions = [
        f"pandas {pd.__version__}",
        f"scikit-learn {sklearn.__version__}",
        f"pyarrow {pa.__version__}",
    ]
    print(json.dumps(seconds | {"versions": versions}))


if __name__ == "__main__":
    main(*sys.argv[1:])
