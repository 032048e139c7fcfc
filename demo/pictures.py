"""Draw a small cluttered picture set, in VOC form: python -m demo.pictures FOLDER"""

import math
import sys
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFilter

WIDTH, HEIGHT = 400, 300
Box = tuple[int, int, int, int]


def _colour(random: Random, low: int = 40, high: int = 220) -> tuple[int, int, int]:
    return random.randint(low, high), random.randint(low, high), random.randint(low, high)


def _flower(pen: ImageDraw.ImageDraw, random: Random) -> None:
    petal, turn = ((random.randint(200, 255), random.randint(40, 160), random.randint(120, 255)), random.random())
    for step in range(7):
        angle = turn + step * math.tau / 7
        pen.circle((100 + 66 * math.cos(angle), 100 + 66 * math.sin(angle)), 32, petal, "black", 3)
    pen.circle((100, 100), 42, "gold", "black", 3)


def _house(pen: ImageDraw.ImageDraw, random: Random) -> None:
    pen.rectangle((20, 85, 180, 198), _colour(random, 170, 255), "black", 4)
    pen.polygon([(2, 88), (100, 4), (198, 88)], (random.randint(130, 200), 50, 40), "black", 4)
    pen.rectangle((40, 125, 85, 198), "saddlebrown", "black", 3)
    for x, y in ((110, 110), (135, 110), (110, 135), (135, 135)):
        pen.rectangle((x, y, x + 25, y + 25), "lightblue", "black", 3)


def _fish(pen: ImageDraw.ImageDraw, random: Random) -> None:
    body = (random.randint(220, 255), random.randint(100, 190), 30)
    pen.polygon([(135, 100), (198, 50), (198, 150)], body, "black", 4)
    pen.polygon([(55, 60), (100, 25), (120, 70)], body, "black", 4)
    pen.ellipse((2, 48, 155, 152), body, "black", 4)
    for x in (45, 70, 95):
        pen.arc((x - 20, 58, x + 25, 142), -60, 60, "black", 3)
    pen.circle((33, 88), 10, "white", "black", 3)


THINGS = {"fish": _fish, "flower": _flower, "house": _house}


def _clutter(random: Random) -> Image.Image:
    image = Image.new("RGB", (8, 6))
    image.putdata([_colour(random, 90, 190) for _ in range(48)])
    image = image.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(image)
    for _ in range(40):
        x, y = random.randrange(WIDTH), random.randrange(HEIGHT)
        corners = x, y, x + random.randint(8, 60), y + random.randint(8, 60)
        random.choice([pen.rectangle, pen.ellipse, pen.line])(corners, _colour(random), width=3)
    return image.filter(ImageFilter.GaussianBlur(0.8))


def _picture(names: list[str], random: Random) -> tuple[Image.Image, list[tuple[str, Box]]]:
    """Up to two things, one in each half."""
    image, placed = _clutter(random), []
    for name, half in zip(names, random.sample([0, WIDTH // 2], 2), strict=False):
        thing = Image.new("RGBA", (200, 200))
        THINGS[name](ImageDraw.Draw(thing), random)
        thing = thing.rotate(random.uniform(-20, 20), Image.Resampling.BICUBIC, expand=True)
        thing = thing.crop(thing.getbbox())
        thing.thumbnail((random.randint(80, 170),) * 2)
        x, y = half + random.randint(0, WIDTH // 2 - thing.width), random.randint(0, HEIGHT - thing.height)
        image.paste(thing, (x, y), thing)
        placed.append((name, (x, y, x + thing.width, y + thing.height)))
    return image, placed


def annotation(placed: list[tuple[str, Box]]) -> str:
    objects = (
        f"<object><name>{name}</name><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, (x0, y0, x1, y1) in placed
    )
    return f"<annotation>{''.join(objects)}</annotation>\n"


def draw_set(root: Path, n_train: int = 60, n_test: int = 16) -> Path:
    """Returns the folder that holds train.txt and test.txt."""
    random, splits = Random(0), root / "ImageSets/Main"
    for folder in (root / "JPEGImages", root / "Annotations", splits):
        folder.mkdir(parents=True, exist_ok=True)
    for split, count in (("train", n_train), ("test", n_test)):
        ids = [f"{split}{index:03}" for index in range(count)]
        for index, name in enumerate(ids):
            things = [list(THINGS)[index % 3], random.choice(list(THINGS))][: random.choice([0, 1, 1, 1, 2, 2])]
            image, placed = _picture(things, random)
            image.save(root / "JPEGImages" / f"{name}.jpg", quality=92)
            (root / "Annotations" / f"{name}.xml").write_text(annotation(placed))
        (splits / f"{split}.txt").write_text("".join(f"{name}\n" for name in ids))
    return splits


if __name__ == "__main__":
    draw_set(Path(sys.argv[1]))
    print(
        f"Drew synthetic pictures of fish, flowers and houses in {sys.argv[1]}. They say nothing of accuracy on photos."
    )
