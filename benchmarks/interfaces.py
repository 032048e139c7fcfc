"""Time every command and the Python API from a cold process, as a user calls them: `make bench`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.cases import CASES, write_case
from wsod.datasets import read_dataset
from wsod.report.tables import align

API = "import sys, wsod; model = wsod.load_model('model.h5'); [model.detect(path) for path in sys.argv[1:]]"
PEER_PICTURES = 4


def measured(arguments: list[str], folder: Path) -> tuple[float, float]:
    """Seconds, and the peak resident gigabytes."""
    start = time.perf_counter()
    with (log := folder / "log.txt").open("w") as stream:
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=stream, stderr=stream)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(log.read_text())
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def commands(n_pictures: int, n_tagged: int) -> list[tuple[str, list[str], str | None, int]]:
    """Each row's title and arguments, its peer, and how many pictures that peer would be given."""
    tags = "--labels data.json"
    lines = {
        "proposals": ("proposals data.json -o proposals.h5", "search", n_pictures),
        "features": ("features data.json --proposals proposals.h5 --flip -o features.h5", "backbone", 2 * n_pictures),
        "train": (f"train features.h5 {tags} -o linear.h5", None, 0),
        "masks": (f"masks linear.h5 features.h5 {tags} -o masks.h5", "segmenter", n_tagged),
        "refine": (f"refine linear.h5 features.h5 {tags} --masks masks.h5 -o model.h5", None, 0),
        "detect, features": ("detect model.h5 features.h5 -o detections.h5", None, 0),
        "detect, pictures": ("detect model.h5 data.json -o direct.h5", "backbone", n_pictures),
        "detect, one picture": ("detect model.h5 0.jpg", "backbone", 1),
        "eval": ("eval detections.h5 --truth data.json", None, 0),
        "export": ("export detections.h5 --format yolo -o yolo", None, 0),
        "report": ("report detections.h5 --truth data.json -o report.html", None, 0),
        "info": ("info data.json", None, 0),
        "download": ("download", None, 0),
        "run, the rest": ("run data.json -o .", None, 0),
        "run, all done": ("run data.json -o .", None, 0),
        "--help": ("--help", None, 0),
    }
    rows = [(title, ["-m", "wsod", *line.split()], peer, count) for title, (line, peer, count) in lines.items()]
    return [*rows, ("Python API", ["-c", API, *(f"{n}.jpg" for n in range(n_pictures))], "backbone", n_pictures)]


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
def main(source: Path, cases: tuple[str, ...]) -> None:
    """SOURCE has boxed photos. A peer's time is projected from four pictures, and includes importing torch and timm."""
    for name in cases or CASES:
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            entries = read_dataset(write_case(CASES[name], read_dataset(source), folder)).entries
            few = [str(folder / f"{index}.jpg") for index in range(PEER_PICTURES)]
            peers = json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.peers", *few]))
            start_up = measured(["-c", "import torch, timm"], folder)[0]
            rows = [
                [f"case {name}", "seconds", "GB", "peer", "limit"],
                ["import torch, timm", f"{start_up:.2f}", *"---"],
            ]
            for title, arguments, peer, count in commands(len(entries), sum(bool(entry.tags) for entry in entries)):
                seconds, gigabytes = measured(arguments, folder)
                theirs, limit = peers.get(peer, (None, None))
                rows.append(
                    [
                        title,
                        f"{seconds:.2f}",
                        f"{gigabytes:.2f}",
                        f"{start_up * (peer != 'search') + theirs * count:.1f}" if theirs else "-",
                        f"{limit * count:.2f}" if limit else "-",
                    ]
                )
            click.echo(align(rows) + "\n")


if __name__ == "__main__":
    main()
