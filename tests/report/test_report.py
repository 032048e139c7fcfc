"""The HTML report, in a real browser."""

import shutil

import pytest
from conftest import refused, wsod
from samples import as_voc, detections_file, paint, write


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Write a report and open it offline. Any script error, or request but for the page, fails the test."""
    page, faults = browser.new_page(offline=True), []
    report = tmp_path / "report.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(("data:", report.as_uri())) or faults.append(request.url))

    def open_report(*arguments):
        wsod("report", *arguments, "-o", report)
        page.goto(report.as_uri())
        return page

    yield open_report
    page.close()
    assert not faults


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_figures_filters_and_orders(show, tmp_path):
    data = as_voc(tmp_path)
    page = show(detections_file(tmp_path / "d.h5", data), "--truth", data)
    mean = next(
        line for line in wsod("eval", tmp_path / "d.h5", "--truth", data).stdout.split("\n") if "mean  " in line
    )
    assert " ".join(texts(page, "tfoot tr > *")).split() == mean.split()
    assert page.locator("#curves polyline").count() == 2 and page.locator("#errors .bar").count() == 2
    assert texts(page, "#cards .found") == ["dog 0.60", "cat 0.90", "dog 0.55", "cat 0.80"]
    assert texts(page, "#cards .conflict") == ["not tagged: dog", "no box for: dog"]

    picture, box = (page.locator(f"#cards .card:first-child {part}").last.bounding_box() for part in ("img", ".found"))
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
    assert texts(page, "#cards .found") == ["cat 0.90", "cat 0.30", "cat 0.80"]
    assert page.locator("#cards .true").count() == 3
    page.uncheck("#truth")
    assert page.locator("#cards .true").count() == 0
    page.click("#cards .card")
    page.keyboard.press("ArrowRight")
    assert texts(page, "#large .name") == ["b.jpg"]


def test_names_are_text_and_no_truth_means_no_scores(show, tmp_path):
    name, picture = "</script><script>alert(1)</script>$js", "<img src=x onerror=alert(1)>\"'猫.jpg"
    found = {picture: [(name, 0.9, (0, 0, 9, 9))]}
    page = show(detections_file(tmp_path / "<b>d.h5", paint(tmp_path / "photos", found), found))
    assert texts(page, "h1, tbody th, .name, .found") == ["<b>d.h5", name, f"{name} 0.90", picture]
    assert page.locator("#curves, #errors, #truth:visible").count() == 0


@pytest.mark.parametrize("n_images", [130, pytest.param(5000, marks=pytest.mark.slow)])
def test_many_pictures_are_shown_a_page_at_a_time(show, tmp_path, n_images):
    found = {f"{index}.jpg": [("cat", index / n_images, (0, 0, 9, 9))] for index in range(n_images)}
    page = show(detections_file(tmp_path / "d.h5", paint(tmp_path / "photos", found), found))
    assert page.locator("#cards .card").count() == 60
    page.click("#next")
    assert texts(page, "#cards .name")[0] == "60.jpg"
    page.select_option("#order", "doubt")
    assert texts(page, "#cards .name")[0] == f"{n_images // 2}.jpg"
    page.fill("#search", f"{n_images - 1}.JPG")
    assert texts(page, "#count") == [f"1 of {n_images} pictures, 1 boxes"]


def test_too_many_pictures_keep_the_least_certain(show, tmp_path, monkeypatch):
    monkeypatch.setattr("wsod.report.gallery.MAX_IMAGES", 3)
    page = show(detections_file(tmp_path / "d.h5", as_voc(tmp_path)))
    assert texts(page, "#cards .name") == ["a.jpg", "c.jpg", "d.jpg"] and "has 3 pictures" in page.text_content(".note")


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
