"""Read a run's data, test data and boxes, each with the right folder of pictures."""

from collections.abc import Sequence
from pathlib import Path

from wsod.datasets import read_dataset, read_quietly
from wsod.datasets.model import Dataset
from wsod.errors import UserError

Data = Dataset | Path | str


def read_data(data: Data, images: Path | None) -> Dataset:
    """`data` as it is, if it was read already."""
    return data if isinstance(data, Dataset) else read_dataset(data, images)


def read_test(test: Data, test_images: Path | None, images: Path | None) -> Dataset:
    """The training pictures' folder, `images`, serves only test data that has no pictures of its own."""
    return _read_where_found(test, [test_images] if test_images or not images else [None, images])


def read_boxes(boxes: Data, images: Path | None, data: Dataset) -> Dataset:
    """The pictures of `boxes` are those of the training `data`, or copies that came with an export."""
    return _read_where_found(boxes, [images, None] if images else [None, data.root])


def _read_where_found(data: Data, places: Sequence[Path | None]) -> Dataset:
    """With the first of the `places` that holds the most of its pictures. None is the format's usual place."""
    if isinstance(data, Dataset) or len(places) == 1:
        return read_data(data, places[0])

    def n_found(place: Path | None) -> int:
        try:
            dataset = read_quietly(Path(data), place)
        except UserError:
            return -1
        return sum((dataset.root / path).is_file() for path in dataset.paths)

    return read_dataset(data, max(places, key=n_found))
