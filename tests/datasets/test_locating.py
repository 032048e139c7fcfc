"""A name finds its own image or none."""

import pytest
from reading import put, read
from samples import write

from wsod.datasets.readers.locating import locate
from wsod.errors import UserError


@pytest.mark.parametrize(
    ("files", "names", "expected"),
    [
        ("1.jpg 2.jpg", "1 ./1.jpg 2.JPG", "1.jpg 1.jpg 2.jpg"),
        ("cat/1.jpg dog/2.jpg", "1.jpg 2", "cat/1.jpg dog/2.jpg"),
        ("images/1.jpg masks/1.png", "1", "images/1.jpg"),
        ("cat/1.jpg dog/1.jpg", r"C:\pets\dog\1.jpg C:\pets\cat\1.jpg", "dog/1.jpg cat/1.jpg"),
        ("mine/1.jpg", "https://example.org/theirs/1.jpg?key=2", "mine/1.jpg"),
        ("e\u0301.jpg", "\xe9.jpg", "e\u0301.jpg"),
        ("cat/a(1).jpg", "/data/upload/3/0f1e2d3c-a1.jpg", "cat/a(1).jpg"),
        ("images/0f1e2d3c__a.jpg", "/data/local-files/?d=pets/a.jpg", "images/0f1e2d3c__a.jpg"),
        ("1.jpg masks/3.png", "1.jpg 3.jpg", "1.jpg -"),
        ("1.jpg 3.png", "1.jpg 3.jpg", "1.jpg -"),
        ("1.jpg old/3.jpg", "1.jpg 3.jpg", "1.jpg -"),
        ("images/1.jpg masks/3.png", "1 3", "images/1.jpg -"),
        ("1.jpg", "cat/1.jpg dog/1.jpg", "- -"),
        ("1.jpg cat/2.jpg", "cat/1.jpg cat/2.jpg", "- cat/2.jpg"),
        ("1.jpg cat/2.jpg", "/pets/cat/1.jpg /pets/cat/2.jpg", "- cat/2.jpg"),
        ("dog/1.jpg", "cat/1.jpg", "-"),
        ("cat/1.jpg", "cat/1.jpg 1.jpg", "cat/1.jpg -"),
    ],
)
def test_names_find_their_own_image_or_none(tmp_path, files, names, expected):
    found = locate(put(tmp_path, files.split()), names.split())
    assert [found.get(name, "-") for name in names.split()] == expected.split()


def test_a_table_with_a_missing_image_is_refused(tmp_path):
    put(tmp_path, ["1.jpg", "masks/3.png"])
    with pytest.raises(UserError, match=r"line 3: there is no picture '3\.jpg'"):
        read(write(tmp_path / "t.csv", "image,label\n1.jpg,cat\n3.jpg,dog"))


def test_folders_that_repeat_names_are_looked_up_in_linear_time(tmp_path):
    images = [f"{folder}/1.jpg" for folder in range(10_000)]
    assert [*locate(tmp_path, [f"/old/{path}" for path in images], images).values()] == images
