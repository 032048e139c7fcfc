"""Answer `wsod review` from true boxes, through the page's own requests: python -m benchmarks.reviewer RUN_DIR TRUTH

The simulated reviewer gives a picture its true boxes, and says yes to a box whose IoU with an object of its class is
at least 0.5. The answers stay in RUN_DIR, so the next `wsod run` learns from them. For each class it prints the stated
interval beside the true precision of all the boxes that the sample was drawn from.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import click
import numpy as np

from wsod.artifacts.corrections import read_corrections
from wsod.boxes import HIT_IOU, as_boxes, pairwise_iou
from wsod.datasets import read_dataset
from wsod.datasets.model import Dataset, Objects
from wsod.matching.truth import true_objects
from wsod.report.tables import align, percent
from wsod.review.questions import boxed_digests
from wsod.review.run import ReviewedRun
from wsod.settings.review import ReviewSettings
from wsod.stages.review import serving

Truth = dict[str, Objects]
"""By the picture's digest."""


def send(address: str, method: str, path: str, body: Any = None) -> Any:
    """One request to the page at `address`, and its JSON answer."""
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"{address}api/{path}", data, {"Content-Type": "application/json"}, method=method)
    with build_opener(ProxyHandler({})).open(request) as response:
        return json.load(response)


def is_right(objects: Objects, column: int, box: Any) -> bool:
    return bool((pairwise_iou(as_boxes(box), objects.boxes[objects.classes == column]) >= HIT_IOU).any())


def answer_all(address: str, truth: Truth) -> dict[str, Any]:
    """Answer every question, and return the result. A picture that has no true boxes on file is skipped."""
    state = send(address, "GET", "questions")
    while question := next((asked for asked in state["fix"] + state["check"] if asked["answer"] is None), None):
        if (objects := truth.get(question["image"])) is None:
            state = send(address, "PUT", f"skips/{question['id']}", {"skipped": True})
        elif "box" in question:
            accepted = is_right(objects, question["class"], question["box"])
            state = send(address, "PUT", f"checks/{question['id']}", {"accepted": accepted, "was": None})
        else:
            pairs = zip(objects.classes.tolist(), objects.boxes.tolist(), strict=True)
            boxes = [{"class": column, "box": box} for column, box in pairs if column >= 0 and _has_area(box)]
            state = send(address, "PUT", f"images/{question['image']}/boxes", {"boxes": boxes, "was": None})
    return send(address, "GET", "result")


def _has_area(box: list[float]) -> bool:
    return box[2] > box[0] and box[3] > box[1]


def population(run: ReviewedRun, truth: Truth, boxed: Collection[str], column: int) -> list[bool]:
    """Whether each box that a class's sample could have held is right."""
    found = run.boxes.where(run.unjudged & (run.boxes.box_classes == column))
    pairs = zip((run.digests[row] for row in found.box_images), found.boxes, strict=True)
    return [is_right(truth[digest], column, box) for digest, box in pairs if digest in truth and digest not in boxed]


def simulate(folder: Path, data: Dataset, settings: ReviewSettings, images: Path | None = None) -> dict[str, Any]:
    """Review the run in `folder` from the true boxes of `data`. Returns the figures of each class, by its name."""
    run = ReviewedRun(folder, images)
    truth = {run.digests[row]: found for row, found in true_objects(data, run.records, run.classes).items()}
    with serving(folder, settings, images) as address:
        estimates = answer_all(address, truth)["estimates"]
    boxed, figures = boxed_digests(read_corrections(folder)), {}
    for column, name in enumerate(run.classes):
        rights, stated = population(run, truth, boxed, column), estimates[name]
        stated, precision = stated if stated and stated["current"] else None, float(np.mean(rights)) if rights else None
        held = stated["low"] <= precision <= stated["high"] if stated and precision is not None else None
        figures[name] = {"stated": stated, "n_boxes": len(rights), "true_precision": precision, "held": held}
    return figures


@click.command(help=__doc__)
@click.argument("run_dir", type=Path)
@click.argument("truth", type=Path)
@click.option("--pictures", default=ReviewSettings.n_images, help="As in `wsod review`.")
@click.option("--sample", default=ReviewSettings.n_boxes, help="As in `wsod review`.")
@click.option("--images", type=Path, help="Where the pictures are, if they have moved.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def main(run_dir: Path, truth: Path, pictures: int, sample: int, images: Path | None, as_json: bool) -> None:
    figures = simulate(run_dir, read_dataset(truth, images), ReviewSettings(pictures, sample), images)
    if as_json:
        return print(json.dumps(figures))
    rows = [["class", "judged", "estimate", "low", "high", "boxes", "true precision", "held"]]
    for name, found in figures.items():
        stated = found["stated"] or {}
        estimate = [str(stated.get("judged", "-")), *(percent(stated.get(key)) for key in ("precision", "low", "high"))]
        held = {True: "yes", False: "NO", None: "-"}[found["held"]]
        rows.append([name, *estimate, str(found["n_boxes"]), percent(found["true_precision"]), held])
    held = [found["held"] for found in figures.values() if found["held"] is not None]
    print(f"{align(rows)}\nThe interval holds the true precision for {sum(held)} of {len(held)} classes.")


if __name__ == "__main__":
    main()
