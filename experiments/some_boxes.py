"""Write the true boxes of the first few pictures of each class as a table, for `refine --boxes`.

python -m experiments.some_boxes DATA COUNT TABLE
"""

import csv
import sys
from pathlib import Path

import numpy as np

from wsod.datasets import read_dataset


def main(data: Path, count: int, table: Path) -> None:
    dataset = read_dataset(data)
    chosen = np.unique(np.concatenate([np.flatnonzero(column > 0)[:count] for column in dataset.tags().labels.T]))
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["filename", "class", "xmin", "ymin", "xmax", "ymax"])
        for entry in (dataset.entries[index] for index in chosen):
            writer.writerows([entry.path, true.name, *true.box] for true in entry.instances if not true.difficult)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
