"""Accuracy of the defaults away from the full VOC2007 experiment.

python -m benchmarks.other_data one-class VOC_DIR OUT [--name dog]
python -m benchmarks.other_data folder IMAGES ANNOTATIONS OUT --name CLASS [--negatives VOC_DIR]
"""

import shutil
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from wsod.artifacts.records import read_records
from wsod.boxes import as_boxes, pairwise_iou
from wsod.datasets import read_dataset
from wsod.datasets.model import Dataset, Entry
from wsod.pipeline.run import run
from wsod.settings import DEFAULT_PRESET, PRESETS

FOLDER = click.Path(path_type=Path)


def only(name: str, entry: Entry) -> Entry:
    instances = [instance for instance in entry.instances if instance.name == name]
    return replace(entry, tags=[name] if name in entry.tags else [], instances=instances)


def with_and_without(name: str, split: Path, n_with: int, n_without: int) -> Dataset:
    dataset = read_dataset(split)
    entries = [only(name, entry) for entry in dataset.entries]
    chosen = [e for e in entries if e.tags][:n_with] + [e for e in entries if not e.instances][:n_without]
    return replace(dataset, entries=chosen)


@click.group()
def main() -> None:
    pass


@main.command("one-class")
@click.argument("voc", type=FOLDER)
@click.argument("out", type=FOLDER)
@click.option("--name", default="dog")
def one_class(voc: Path, out: Path, name: str) -> None:
    """20, 50 and 200 positives of VOC's train with as many negatives, scored on 100 + 100 pictures of val."""
    test = with_and_without(name, voc / "ImageSets/Main/val.txt", 100, 100)
    for count in (200, 50, 20):  # the smaller sets reuse the features and masks of the first
        scores = run(with_and_without(name, voc / "ImageSets/Main/train.txt", count, count), out, test=test).scores
        linear, refined = (scores[f"test-{kind}detections.h5"].mean.map for kind in ("linear-", ""))
        print(f"{count} positives: val AP {100 * linear:.1f} linear, {100 * refined:.1f} refined", flush=True)


@main.command()
@click.argument("images", type=FOLDER)
@click.argument("annotations", type=FOLDER)
@click.argument("out", type=FOLDER)
@click.option("--name", required=True, help="The one class to learn.")
@click.option("--negatives", type=FOLDER, help="Add the first 200 pictures of this VOC folder's train as negatives.")
def folder(images: Path, annotations: Path, out: Path, name: str, negatives: Path | None) -> None:
    """CorLoc on a folder of JPEG pictures with VOC annotations, beside that of the whole picture."""
    data = out / "data"
    shutil.copytree(images, data / "JPEGImages", dirs_exist_ok=True)
    shutil.copytree(annotations, data / "Annotations", dirs_exist_ok=True)
    ids = sorted(path.stem for path in images.glob("*.jpg") if (annotations / f"{path.stem}.xml").exists())
    for voc_id in (negatives / "ImageSets/Main/train.txt").read_text().split()[:200] if negatives else []:
        for file in (f"JPEGImages/{voc_id}.jpg", f"Annotations/{voc_id}.xml"):
            shutil.copyfile(negatives / file, data / file)
        ids.append(voc_id)
    (data / "ImageSets").mkdir(exist_ok=True)
    (data / "ImageSets/all.txt").write_text("\n".join(ids))
    dataset = read_dataset(data / "ImageSets/all.txt")
    dataset = replace(dataset, entries=[only(name, entry) for entry in dataset.entries])

    corlocs, default = {}, PRESETS[DEFAULT_PRESET]
    variants = {"no masks": default.varied(no_masks=True), "no box prior": default.varied(no_box_prior=True)}
    for kind, settings in (variants | {"default": default}).items():
        scores = run(dataset, out, settings).scores
        corlocs[kind] = scores["detections.h5"].mean.corloc
    corlocs["linear"] = scores["linear-detections.h5"].mean.corloc
    sizes = read_records(out / "proposals.h5", "proposals").arrays["sizes"]
    truth = zip(dataset.objects([name]), sizes, strict=True)
    corlocs["whole picture"] = np.mean(
        [pairwise_iou(as_boxes([0, 0, *size]), found.boxes).max() >= 0.5 for found, size in truth if len(found.boxes)]
    )
    print(f"{name}, CorLoc:", ", ".join(f"{kind} {100 * value:.1f}" for kind, value in corlocs.items()))


if __name__ == "__main__":
    main()
