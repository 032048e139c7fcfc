"""Time every command and the Python API from a cold process, as a user calls them: `make bench`."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

from benchmarks.cases import CASES, write_case
from benchmarks.processes import WSOD, measured
from benchmarks.shipping import write_clip
from wsod.datasets import read_dataset
from wsod.datasets.model import Dataset

API = """import sys, wsod
model, data = wsod.load_model("model.h5"), wsod.read_dataset(sys.argv[1])
model.detect([data.root / path for path in data.paths])
"""
REVIEW = """from pathlib import Path
from benchmarks.reviewer import ReviewSettings, send, serving
with serving(Path(), ReviewSettings(), None) as address:
    send(address, "GET", "questions")
"""
N_FRAMES = 100
WHOLE_SET = "5000"
"""The case that trains on VOC2007 trainval and detects on test, as they are."""
WITH_RATIOS = "100"
"""The case that ends with the side-by-side runs of `benchmarks.speed` and `benchmarks.shipping`."""
PEER_PICTURES = 6
LINE = "{:20} {:>8} {:>6} {:>8} {:>8}"


class Row(NamedTuple):
    title: str
    arguments: list[str]
    peer: str | None = None
    count: int = 0
    """Of the pictures that the peer would be given."""
    script: str = WSOD


def rows_for(data: Dataset, test: Dataset) -> list[Row]:
    """The first seven lead from tags to test detections."""
    files = {"DATA": str(data.source), "TEST": str(test.source), "PHOTO": str(test.root / test.paths[0])}
    n_data, n_tagged, n_test = len(data.entries), sum(bool(entry.tags) for entry in data.entries), len(test.entries)

    def row(title: str, line: str, peer: str | None = None, count: int = 0) -> Row:
        return Row(title, [files.get(word, word) for word in line.split()], peer, count)

    return [
        row("proposals", "proposals DATA -o proposals.h5", "search", n_data),
        row("features", "features DATA --proposals proposals.h5 --flip -o features.h5", "backbone", 2 * n_data),
        row("train", "train features.h5 --labels DATA -o linear.h5"),
        row("masks", "masks linear.h5 features.h5 --labels DATA -o masks.h5", "segmenter", n_tagged),
        row("prior", "prior DATA -o prior.h5", "prior", n_data),
        row("refine", "refine linear.h5 features.h5 --labels DATA --masks masks.h5 --prior prior.h5 -o model.h5"),
        row("detect, pictures", "detect model.h5 TEST -o direct.h5", "backbone", n_test),
        row("detect, features", "detect model.h5 features.h5 -o detections.h5"),
        row("detect, one picture", "detect model.h5 PHOTO", "backbone", 1),
        Row("Python API", [files["TEST"]], "backbone", n_test, API),
        row("detect, in tiles", "detect model.h5 PHOTO --tile 256"),
        row("detect, video", "detect model.h5 clip.mp4 -o clip.csv", "backbone", N_FRAMES),
        row("export, ONNX", "export model.h5 --format onnx -o model.onnx"),
        row("detect, ONNX", "detect model.onnx PHOTO", "backbone", 1),
        row("eval", "eval direct.h5 --truth TEST"),
        row("export", "export direct.h5 --format yolo -o yolo"),
        row("export, masks", "export direct.h5 --format coco --masks -o masks.json"),
        row("report", "report direct.h5 --truth TEST -o direct.html"),
        row("info", "info DATA"),
        row("download", "download"),
        row("run, the rest", "run DATA -o ."),
        row("run, all done", "run DATA -o ."),
        Row("review, first page", [], script=f"import sys; sys.path.append({str(Path.cwd())!r})\n{REVIEW}"),
        row("--help", "--help"),
    ]


def time_case(name: str, data: Dataset, test: Dataset, folder: Path) -> None:
    few = [str(test.root / path) for path in test.paths[:PEER_PICTURES]]
    peers = json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.peers", *few]))
    write_clip(folder / "clip.mp4", list(map(Path, few)), N_FRAMES)
    start_up = measured(script="import torch, timm").seconds
    click.echo(LINE.format(f"case {name}", "seconds", "GB", "peer", "products"))
    click.echo(LINE.format("import torch, timm", f"{start_up:.2f}", *"---"))
    for row in rows_for(data, test):
        cost = measured(*row.arguments, script=row.script, folder=folder)
        theirs, limit = peers.get(row.peer, (None, None))
        peer = f"{start_up * (row.peer != 'search') + theirs * row.count:.1f}" if theirs else "-"
        least = f"{limit * row.count:.2f}" if limit else "-"
        click.echo(LINE.format(row.title, f"{cost.seconds:.2f}", f"{cost.peak_bytes / 1e9:.2f}", peer, least))


def print_ratios(photos: Path, model: Path) -> None:
    networks = [["benchmarks.speed", network, photos] for network in ("features", "masks", "prior")]
    for arguments in [*networks, ["benchmarks.shipping", model, photos, "--frames", "48"]]:
        subprocess.run([sys.executable, "-m", *arguments], check=True)


@click.command()
@click.argument("splits", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("cases", nargs=-1, type=click.Choice([*CASES, WHOLE_SET]))
@click.option("--keep", type=click.Path(resolve_path=True, path_type=Path), help="Leave each case's files in here.")
def main(splits: Path, cases: tuple[str, ...], keep: Path | None) -> None:
    """SPLITS is VOC2007's ImageSets/Main.

    A peer's time is projected from six pictures, and a network's includes importing torch and timm.
    """
    voc = read_dataset(splits / "test.txt")
    for name in cases or [*CASES, WHOLE_SET]:
        with nullcontext(keep) if keep else TemporaryDirectory() as scratch:
            (folder := Path(scratch, name)).mkdir(parents=True)
            if name == WHOLE_SET:
                data, test = read_dataset(splits / "trainval.txt"), voc
            else:
                data = test = read_dataset(write_case(CASES[name], voc, folder / "data"))
            time_case(name, data, test, folder)
            if name == WITH_RATIOS:
                print_ratios(splits / "test.txt", folder / "model.h5")


if __name__ == "__main__":
    main()
