"""Videos and cameras. The camera is a stand-in."""

import csv
import io
from itertools import count

import cv2
import numpy as np
import pytest
from conftest import refused
from conftest import wsod as command
from tiny_model import blotches, write_tiny_model

import wsod
from wsod.datasets.video import video_writer

FRAMES = [np.asarray(blotches(160, 120, seed)) for seed in range(6)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def clip(tmp_path):
    with video_writer(tmp_path / "a clip.MP4", 10) as write:
        for frame in FRAMES:
            write(frame)
    return tmp_path / "a clip.MP4"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_frames_come_back_in_rgb(clip):
    assert np.abs(np.array(list(wsod.read_video(str(clip))), int) - FRAMES).mean() < 8


def test_each_frame_gets_the_boxes_of_its_pixels(model, clip):
    rows = rows_of(command("detect", model, clip).stdout)
    results = wsod.load_model(model).detect(wsod.read_video(clip))
    for number, result in enumerate(results):
        of_frame = [row for row in rows if row["frame"] == str(number)]
        assert {(row["image"], row["seconds"]) for row in of_frame} == {(clip.name, f"{number / 10:.3f}")}
        assert sorted(float(row["score"]) for row in of_frame) == pytest.approx(sorted(result.confidence))
    assert rows[-1]["frame"] == "5"


@pytest.mark.parametrize(
    ("place", "file"), [("drawn", "drawn/a clip.MP4"), ("drawn.avi", "drawn.avi"), ("d.mkv", "d.mkv")]
)
def test_draw_writes_a_video(model, clip, tmp_path, place, file):
    for _ in range(2):
        command("detect", model, clip, "--draw", tmp_path / place, "-o", tmp_path / "boxes.csv")
    drawn = np.array(list(wsod.read_video(tmp_path / file)), int)
    assert drawn.shape == (6, 120, 160, 3) and np.abs(drawn - FRAMES).mean() > 10
    assert cv2.VideoCapture(str(tmp_path / file)).get(cv2.CAP_PROP_FPS) == 10
    assert rows_of((tmp_path / "boxes.csv").read_text("utf-8"))[-1]["frame"] == "5"


def test_mistakes_are_refused_and_no_video_is_lost(model, clip, tmp_path):
    (theirs := tmp_path / "theirs.mp4").write_bytes(b"precious")
    assert "would overwrite" in refused("detect", model, clip, "--draw", theirs)
    assert "the video itself" in refused("detect", model, clip, "--draw", clip)
    assert "is damaged" in refused("detect", model, theirs)
    assert "does not exist" in refused("detect", model, tmp_path / "none.mp4")
    assert "written as CSV" in refused("detect", model, clip, "-o", tmp_path / "d.h5")
    assert "separate calls" in refused("detect", model, clip, tmp_path / "photo.jpg")
    assert theirs.read_bytes() == b"precious"


class Camera:
    """It gives three frames, and then the user presses Ctrl-C."""

    def __init__(self, number):
        self.number, self.frames = number, iter(FRAMES[:3])

    def isOpened(self):
        return self.number == 1

    def read(self):
        if (frame := next(self.frames, None)) is None:
            raise KeyboardInterrupt
        return True, frame

    def get(self, _):
        return 0

    def set(self, *_):
        pass

    release = set


def test_a_camera_is_read_until_ctrl_c_and_recorded_in_real_time(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        capture = cv2.VideoCapture
        patch.setattr(cv2, "VideoCapture", lambda source: (Camera if isinstance(source, int) else capture)(source))
        patch.setattr("wsod.datasets.video.monotonic", count(step=0.5).__next__)
        assert "gives no frames" in refused("detect", model, "camera:0")
        command("detect", model, "camera:1", "--draw", tmp_path / "seen.mp4", "-o", tmp_path / "boxes.csv")
        assert "cannot be made again" in refused("detect", model, "camera:1", "--draw", tmp_path / "seen.mp4")
    assert rows_of((tmp_path / "boxes.csv").read_text("utf-8"))[-1]["seconds"] == "1.000"
    assert len(list(wsod.read_video(tmp_path / "seen.mp4"))) == 30
