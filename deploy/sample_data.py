"""Write the compose cluster's data into the current folder: a view of some handwritten digits for each node.

The digits are scikit-learn's copy of the UCI set by Alpaydin and Kaynak.
"""

import random

import numpy as np
from sklearn.datasets import load_digits

N_VIEWS = 8
N_COLUMNS = 20


def write(name: str, columns: list[str], values: np.ndarray) -> None:
    rows = np.column_stack([np.arange(len(values)), values])
    np.savetxt(f"{name}.csv", rows, "%d", ",", header=",".join(["id", *columns]), comments="")


if __name__ == "__main__":
    digits = load_digits()
    write("truth", ["target"], digits.target)
    for number in range(1, N_VIEWS + 1):
        view = random.Random(f"node-{number}").sample(range(len(digits.feature_names)), N_COLUMNS)
        write(f"node-{number}", [digits.feature_names[column] for column in view], digits.data[:, view])
