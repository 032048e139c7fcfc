"""A run to review: twelve pictures of a cat and twelve of a dog. Every third has its box in the wrong place."""

from made_runs import made_run
from samples import paint, write

SIZE = 200, 100
OBJECT, WRONG, OUTLINES = (20, 20, 80, 80), (120, 10, 160, 40), [(140, 60, 180, 90), (130, 50, 195, 98)]
NAMES = [f"{name}/{index}.png" for name in ("cat", "dog") for index in range(12)]


def run_to_review(root, **options):
    """Returns the run's folder. The pictures are in `photos` beside it, with their true boxes in boxes.csv."""
    paint(root / "photos", NAMES, SIZE)
    rows = "".join(f"photos/{image},{image[:3]},20,20,80,80\n" for image in NAMES)
    write(root / "boxes.csv", "filename,class,xmin,ymin,xmax,ymax\n" + rows)
    found = {
        image: [(image[:3], 0.9, OBJECT if index % 3 else WRONG), ("dog" if index < 12 else "cat", 0.7, (1, 1, 9, 9))]
        for index, image in enumerate(NAMES)
    }
    return made_run(root / "out", root / "photos", found, candidates=OUTLINES, size=SIZE, **options)
