"""What the tests of the readers share."""

from pathlib import Path

from PIL import Image

from wsod.datasets import read_quietly

SIZE = 64, 48
CAT, DOG = (8, 6, 32, 30), (36, 12, 60, 42)
BOXES = {"a.jpg": [("cat", CAT)], "b.jpg": [("dog", DOG)], "c.jpg": []}
TAGS = {"a.jpg": ["cat"], "b.jpg": ["dog"], "c.jpg": []}


def put(root, paths=BOXES, size=SIZE, orientation=1):
    exif = Image.Exif()
    exif[274] = orientation
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size).save(root / path, "JPEG", exif=exif)
    return root


def read(path, images=None):
    return read_quietly(Path(path), images)


def tags(dataset):
    """Each image's classes by its path, or None where nothing is known."""
    found = dataset.tags()
    return {
        entry.path: None if entry.tags is None else [name for name, x in zip(found.classes, row, strict=True) if x > 0]
        for entry, row in zip(dataset.entries, found.labels, strict=True)
    }


def boxes(dataset):
    """Each image's classes and boxes by its file name, or None where it has no boxes."""
    return {
        Path(entry.path).name: entry.instances
        and [(found.name, tuple(round(side, 2) for side in found.box)) for found in entry.instances]
        for entry in dataset.entries
    }


def said(dataset):
    return " ".join(dataset.notes + dataset.problems)


def voc_xml(placed, first_pixel=1, extra=""):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x0 + first_pixel}</xmin><ymin>{y0 + first_pixel}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, (x0, y0, x1, y1) in placed
    )
    return f"<annotation>{extra}<size><width>64</width><height>48</height></size>{objects}</annotation>"


def yolo_rows(placed):
    return "".join(
        f"{int(name == 'dog')} {(x0 + x1) / 128} {(y0 + y1) / 96} {(x1 - x0) / 64} {(y1 - y0) / 48}\n"
        for name, (x0, y0, x1, y1) in placed
    )


def labelme_json(placed):
    shapes = [{"label": name, "points": [box[:2], box[2:]], "shape_type": "rectangle"} for name, box in placed]
    return {"flags": {}, "shapes": shapes, "imageWidth": 64, "imageHeight": 48}


def createml_json(scenes):
    def place(x0, y0, x1, y1):
        return {"x": (x0 + x1) / 2, "y": (y0 + y1) / 2, "width": x1 - x0, "height": y1 - y0}

    return [
        {"image": image, "annotations": [{"label": name, "coordinates": place(*box)} for name, box in placed]}
        for image, placed in scenes.items()
    ]


def cvat_xml(scenes):
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format
    images = (
        f'<image name="{image}" width="64" height="48">{"".join(box(name, *at) for name, at in placed)}</image>'
        for image, placed in scenes.items()
    )
    return f"<annotations>{''.join(images)}</annotations>"


def coco_json(scenes):
    return {
        "images": [{"id": image, "file_name": image, "width": 64, "height": 48} for image in scenes],
        "categories": [{"id": name, "name": name} for name in {name: 0 for at in scenes.values() for name, _ in at}],
        "annotations": [
            {"image_id": image, "category_id": name, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for image, placed in scenes.items()
            for name, (x0, y0, x1, y1) in placed
        ],
    }


def box_csv(scenes):
    rows = [[image, name, *box] for image, placed in scenes.items() for name, box in placed or [("", ())]]
    return "\n".join(",".join(map(str, row)) for row in [["image,class,xmin,ymin,xmax,ymax"], *rows])


def region(name, box, size=SIZE):
    """A rectangle as Label Studio's flat exports give it."""
    x0, y0, x1, y1 = (100 * side / whole for side, whole in zip(box, size * 2, strict=True))
    place = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rotation": 0}
    return place | {"rectanglelabels": [name], "original_width": size[0], "original_height": size[1]}


def annotation(*regions, **fields):
    return {"result": [{"id": f"r{index}", "value": value} for index, value in enumerate(regions)], **fields}


def label_studio_json(scenes, url="/data/local-files/?d={}"):
    return [
        {"data": {"image": url.format(image)}, "annotations": [annotation(*(region(*found) for found in placed))]}
        for image, placed in scenes.items()
    ]
