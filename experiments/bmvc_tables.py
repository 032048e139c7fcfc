"""The paper's two tables, from the scores that `make bmvc` leaves: python -m experiments.bmvc_tables FOLDER

The published figures are those of Bilen, Pedersoli and Tuytelaars (BMVC 2014) on VOC2007 test.
"""

import csv
import json
import re
import sys
from pathlib import Path

from wsod.datasets.readers.text import guard_formula
from wsod.report.tables import align, percent

HEADINGS = {
    "svm": "whole-image SVM",
    "lsvm": "LSVM",
    "slsvm": "SLSVM",
    "flip": "+flip",
    "symmetry": "+symmetry",
    "exclusion": "+exclusion",
}
PAPER_DETECTION = {"lsvm": 22.7, "slsvm": 24.0, "flip": 24.8, "symmetry": 26.0, "exclusion": 26.4}
PAPER_CLASSIFICATION = {"svm": 74.1, "lsvm": 77.1, "exclusion": 80.9}
PAPER_BY_CLASS = {
    **{"aeroplane": 42.2, "bicycle": 43.9, "bird": 23.1, "boat": 9.2, "bottle": 12.5, "bus": 44.9, "car": 45.1},
    **{"cat": 24.9, "chair": 8.3, "cow": 24.0, "diningtable": 13.9, "dog": 18.6, "horse": 31.6, "motorbike": 43.6},
    **{"person": 7.6, "pottedplant": 20.9, "sheep": 26.6, "sofa": 20.6, "train": 35.9, "tvmonitor": 29.6},
}
"""Detection AP of its full model."""

Table = list[list[str]]


def table(scores: dict[str, dict], figure: str, published: dict[str, float]) -> Table:
    """A row for each class and a column for each of `scores`, with the paper's means below ours."""
    columns = scores.values()
    return [
        ["class", *(HEADINGS[column] for column in scores)],
        *(
            [name, *(percent(column["classes"][name][figure]) for column in columns)]
            for name in scores["lsvm"]["classes"]
        ),
        ["mean", *(percent(column[figure]) for column in columns)],
        ["paper's mean (VOC2007)", *(str(published.get(column, "-")) for column in scores)],
    ]


def markdown(rows: Table) -> str:
    head, *body = ([re.sub(r"[\\`*_|<>\[\]&~$!]", r"\\\g<0>", " ".join(cell.split())) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---", *["--:"] * (len(head) - 1)], *body])


def main(folder: Path) -> None:
    scores = {column: json.loads((folder / f"{column}.json").read_bytes()) for column in HEADINGS}
    detection = table({column: scores[column] for column in PAPER_DETECTION}, "map", PAPER_DETECTION)
    full_model = [*(PAPER_BY_CLASS.get(row[0], "-") for row in detection[1:-2]), "-", PAPER_DETECTION["exclusion"]]
    for row, cell in zip(detection, ["paper's full model", *full_model], strict=True):
        row.append(str(cell))
    tables = {"detection": detection, "classification": table(scores, "classification_map", PAPER_CLASSIFICATION)}
    for name, rows in tables.items():
        print(f"\n{name.capitalize()} AP\n\n{align(rows)}")
        (folder / f"{name}.md").write_text(markdown(rows), encoding="utf-8")
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([guard_formula(name), *cells] for name, *cells in rows)
    print(f"\nWrote {' and '.join(tables)}, as .md and .csv, in {folder}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
