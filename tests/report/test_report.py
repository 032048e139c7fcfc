"""The HTML report, in a real browser."""

import numpy as np
import pytest
from browsing import DESKTOP, PHONE, SCREENS, browser, corners, fits_across, texts, visit  # noqa: F401
from conftest import refused, wsod
from made_runs import made_run
from samples import FOUND, as_voc, detections_file, paint, write

from wsod import make_report
from wsod.artifacts.corrections import save_boxes
from wsod.boxes import intersection
from wsod.datasets.images import content_digest
from wsod.datasets.model import Instance


@pytest.fixture
def show(visit, tmp_path):  # noqa: F811
    """Write a report and open it."""

    def open_report(*arguments, screen=DESKTOP):
        wsod("report", *arguments, "-o", tmp_path / "report.html")
        return visit((tmp_path / "report.html").as_uri(), screen)

    return open_report


def test_figures_filters_and_orders(show, tmp_path):
    data = as_voc(tmp_path)
    page = show(detections_file(tmp_path / "d.h5", data), "--truth", data)
    mean = next(
        line for line in wsod("eval", tmp_path / "d.h5", "--truth", data).stdout.split("\n") if "mean  " in line
    )
    assert " ".join(texts(page, "tfoot tr > *")).split() == mean.split()
    assert page.locator("#curves polyline").count() == 2 and page.locator("#errors .bar").count() == 2
    assert sorted(texts(page, "#cards .label.found")) == ["cat 0.80", "cat 0.90", "dog 0.55", "dog 0.60"]
    assert texts(page, "#cards .conflict") == ["not tagged: dog", "no box for: dog"]

    picture, box = (
        page.locator(f"#cards .card:first-child {part}").last.bounding_box() for part in ("img", ".box.found >> nth=0")
    )
    scale = 80 / picture["width"]
    drawn = [box["x"] - picture["x"], box["y"] - picture["y"], box["width"], box["height"]]
    assert [side * scale for side in drawn] == pytest.approx([11, 5, 19, 22], abs=0.3)
    assert page.locator("#cards img").first.evaluate("image => image.naturalWidth") == 80

    page.select_option("#order", "doubt")
    assert texts(page, "#cards .name") == ["d.jpg", "b.jpg", "a.jpg", "c.jpg"]
    page.select_option("#order", "conflict")
    assert texts(page, "#cards .name")[:2] == ["b.jpg", "d.jpg"]
    page.click("#classes a >> text=cat")
    page.fill("#score", "0.25")
    assert sorted(texts(page, "#cards .label.found")) == ["cat 0.30", "cat 0.80", "cat 0.90"]
    assert texts(page, "#cards .label.true") == ["true: cat"] * 3
    page.uncheck("#truth")
    assert page.locator("#cards .true").count() == 0
    page.click("#cards .card")
    page.keyboard.press("ArrowRight")
    assert texts(page, "#large .name") == ["b.jpg"]


def test_verdicts_come_first_and_each_class_has_its_threshold(show, tmp_path):
    data = as_voc(tmp_path)
    run = made_run(tmp_path / "out", data, FOUND, thresholds=[0.85, 0.4])
    tags = write(tmp_path / "JPEGImages/tags.csv", "image,tags\na.jpg,cat;dog\nb.jpg,cat\nc.jpg,\nd.jpg,dog\n")
    page = show(run / "detections.h5", "--truth", tags)
    assert texts(page, "h2")[0] == "Are the boxes good?" and texts(page, ".verdict") == ["doubtful"] * 2
    assert "mAP" not in " ".join(texts(page, ".figures")) and texts(page, ".figures a") == ["1"]
    assert sorted(texts(page, "#cards .label")) == ["cat 0.90", "dog 0.48", "dog 0.55", "dog 0.60"]
    assert "worst class by its tags is cat" in page.text_content("#classes") and texts(page, "tbody th") == [
        "cat",
        "dog",
    ]
    page.click("thead >> text=threshold")
    assert texts(page, "tbody th") == ["dog", "cat"]
    page.fill("#score", "0.1")
    assert page.locator("#cards .label").count() == 9
    page.click("#thresholds")
    assert page.locator("#cards .label").count() == 4

    save_boxes(run, content_digest(tmp_path / "JPEGImages/c.jpg"), "c.jpg", (Instance("dog", (1, 1, 9, 9)),))
    page = show(run / "detections.h5", "--truth", tags)
    assert texts(page, ".card:nth-child(3) :is(.label, .conflict)") == ["true: dog", "no box for: dog"]

    other = show(detections_file(run / "other-model.h5", data))
    assert other.locator(".verdict").count() == 0 and "cannot tell" in other.text_content("#verdicts")


def test_training_pictures_are_shown_beside_test_ones_and_strings_are_paths(visit, tmp_path):  # noqa: F811
    data, new = as_voc(tmp_path / "voc"), {"new.png": FOUND["a.jpg"]}
    files = (
        detections_file(tmp_path / "test.h5", paint(tmp_path / "new", new), new),
        detections_file(tmp_path / "d.h5", data),
    )
    report = make_report(str(files[0]), str(tmp_path / "r.html"), training=str(files[1]), training_truth=str(data))
    page = visit(report.as_uri())
    assert texts(page, "#cards .name") == ["new.png", "a.jpg", "b.jpg", "c.jpg", "d.jpg"]
    page.click(".figures a")
    assert texts(page, "#cards .name") == ["b.jpg", "d.jpg", "a.jpg", "c.jpg"]
    assert texts(page, "#count") == ["4 of 5 pictures, 4 boxes, 2 pictures disagree with their tags"]


def test_counts_are_exact(show, tmp_path):
    found = {"a.png": [("cat", 0.29 - index / 100, (index, 0, 60, 9)) for index in range(20)]}
    found["b.png"] = [("cat", 0.9, (index, 0, 79, 9)) for index in range(70)]
    page = show(detections_file(tmp_path / "d.h5", paint(tmp_path / "photos", found), found, labelled=True))
    assert "Boxes7170 reach their class's threshold; 1 are the best of a tag" in page.text_content(".figures")
    assert page.locator("#cards .box").count() == 71
    page.fill("#score", "0.12")
    count = 70 + sum(score >= 0.12 for _, score, _ in found["a.png"])
    assert texts(page, "#count") == [f"2 of 2 pictures, {count} boxes ({count - 83} too weak to be drawn)"]
    assert page.locator("#cards .box").count() == 83


def test_a_reload_keeps_the_filters_and_arrows_work_after_a_search(show, tmp_path):
    page = show(detections_file(tmp_path / "d.h5", as_voc(tmp_path)))
    page.select_option("#class", "cat")
    page.select_option("#order", "score")
    page.fill("#score", "0.15")
    page.fill("#search", ".JPG")
    before = texts(page, "#cards .label, #cards .name, #count")
    page.reload()
    assert texts(page, "#cards .label, #cards .name, #count") == before and page.input_value("#class") == "cat"
    page.fill("#search", "jpg")
    for key in ("ArrowRight", "ArrowRight", "Enter", "ArrowRight", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    assert texts(page, "#large .name") == ["b.jpg"]


@pytest.mark.parametrize("screen", SCREENS)
def test_labels_lie_apart_and_everything_fits_the_screen(show, tmp_path, screen):
    data = as_voc(tmp_path)
    found = FOUND | {"a.jpg": [("cat", 0.9 - index / 100, (10 + index, 5, 40, 30)) for index in range(5)]}
    page = show(detections_file(tmp_path / "d.h5", data, found), "--truth", data, screen=screen)
    assert fits_across(page, "td, .figures div, #controls > *, .card")
    card = corners(page, "#cards img")[0]
    page.click("#cards .card")
    page.wait_for_selector("#large .label[style*=left]")
    large, labels = corners(page, "#large img")[0], np.array(corners(page, "#large .label"))
    assert large[2] - large[0] > card[2] - card[0] and fits_across(page, "#large button")
    assert len(labels) == 7 and np.triu(intersection(labels[:, None], labels[None]), 1).max() < 2
    (page.tap if screen is PHONE else page.click)("#large-next")
    assert texts(page, "#large .name") == ["b.jpg"]
    page.click("#large-close")
    assert page.is_hidden("#large")


def test_names_are_text_and_no_truth_means_no_scores(show, tmp_path):
    name, picture = "</script><script>alert(1)</script>$js", "<img src=x onerror=alert(1)>\"'猫.jpg"
    found = {picture: [(name, 0.9, (0, 0, 9, 9))]}
    page = show(detections_file(tmp_path / "<b>d.h5", paint(tmp_path / "photos", found), found))
    assert texts(page, "h1, tbody th, .name, .label") == ["<b>d.h5", name, f"{name} 0.90", picture]
    assert page.locator("#curves, #errors, #truth:visible").count() == 0


@pytest.mark.parametrize("n_images", [130, pytest.param(5000, marks=pytest.mark.slow)])
def test_many_pictures_are_shown_a_page_at_a_time(show, tmp_path, n_images):
    found = {f"{index}.jpg": [("cat", index / n_images, (0, 0, 9, 9))] for index in range(n_images)}
    page = show(detections_file(tmp_path / "d.h5", paint(tmp_path / "photos", found), found))
    assert page.locator("#cards .card").count() == 60
    page.click("#next")
    assert texts(page, "#cards .name")[0] == "60.jpg"
    page.locator("#cards .card").last.scroll_into_view_if_needed()
    page.select_option("#order", "doubt")
    assert texts(page, "#cards .name")[0] == f"{n_images // 2}.jpg" and corners(page, "#cards .card")[0][1] > 0
    page.fill("#search", f"{n_images - 1}.JPG")
    assert texts(page, "#count") == [f"1 of {n_images:,} pictures, 1 box"]


def test_too_many_pictures_keep_the_least_certain(show, tmp_path, monkeypatch):
    monkeypatch.setattr("wsod.report.gallery.MAX_IMAGES", 3)
    page = show(detections_file(tmp_path / "d.h5", as_voc(tmp_path)))
    assert texts(page, "#cards .name") == [
        "a.jpg",
        "c.jpg",
        "d.jpg",
    ] and "has 3 of these pictures" in page.text_content(".note")


def test_a_report_is_redone_only_when_needed_and_overwrites_nothing_else(tmp_path):
    data = as_voc(tmp_path)
    command = "report", detections_file(tmp_path / "d.h5", data), "--truth", data, "-o"
    (tmp_path / "JPEGImages/b.jpg").rename(tmp_path / "b.jpg")
    assert "have changed: b.jpg" in wsod(*command[:2], "-o", tmp_path / "r.html").stderr
    (tmp_path / "b.jpg").rename(tmp_path / "JPEGImages/b.jpg")
    assert "Wrote" in wsod(*command[:2], "-o", tmp_path / "r.html").stderr
    assert "Wrote" in wsod(*command, tmp_path / "r.html").stderr
    assert "up to date" in wsod(*command, tmp_path / "r.html").stderr
    write(tmp_path / "Annotations/a.xml", "<annotation/>")
    assert "Wrote" in wsod(*command, tmp_path / "r.html").stderr
    assert "would overwrite" in refused(*command, write(tmp_path / "index.html", "<!doctype html>mine"))
