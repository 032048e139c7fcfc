"""How far the runs of `make domains` can be trusted: python -m benchmarks.verdicts SETS OUT VOC_SPLIT

For each run from tags alone, it sets the verdicts beside the true training CorLoc, and counts the unrelated photos of
VOC_SPLIT that get a box.
"""

from pathlib import Path

import click

import wsod
from wsod.artifacts.summary import read_summary

UNRELATED = {"cat", "chair", "cow", "dog", "horse", "pottedplant", "sheep", "sofa", "train"}
"""The VOC classes that none of the eight domains has or resembles."""
N_PHOTOS = 100
BAD, GOOD = 0.3, 0.7
FOLDER = click.Path(exists=True, path_type=Path)


@click.command(help=__doc__)
@click.argument("sets", type=FOLDER)
@click.argument("out", type=FOLDER)
@click.argument("voc_split", type=FOLDER)
def main(sets: Path, out: Path, voc_split: Path) -> None:
    voc = wsod.read_dataset(voc_split)
    unrelated = [entry for entry in voc.entries if {instance.name for instance in entry.instances} <= UNRELATED]
    photos, classes = [voc.root / entry.path for entry in unrelated[:N_PHOTOS]], []
    for folder in sorted(out.glob("*/tags")):
        scores = wsod.evaluate(folder / "detections.h5", sets / folder.parent.name / "train.csv").classes
        classes += [(scores[name].corloc, found.verdict) for name, found in read_summary(folder).classes.items()]
        n_boxed = sum(len(result) > 0 for result in wsod.load_model(folder / "model.h5").detect(photos))
        print(f"{folder.parent.name}: a box on {n_boxed} of {len(photos)} unrelated photos", flush=True)
    for title, verdicts in {
        f"under {BAD:.0%}": [verdict for corloc, verdict in classes if corloc < BAD],
        f"over {GOOD:.0%}": [verdict for corloc, verdict in classes if corloc > GOOD],
    }.items():
        n_flagged = sum(verdict in ("doubtful", "not learned") for verdict in verdicts)
        print(f"CorLoc {title}: {n_flagged} of {len(verdicts)} classes are doubtful or not learned")


if __name__ == "__main__":
    main()
