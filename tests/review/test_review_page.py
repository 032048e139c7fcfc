"""The review page, in a real browser."""

import pytest
from browsing import DESKTOP, PHONE, SCREENS, browser, corners, fits_across, texts, visit  # noqa: F401
from made_runs import made_run
from review_samples import OUTLINES, SIZE, run_to_review
from samples import paint, write

from wsod.artifacts.corrections import read_corrections
from wsod.settings.review import ReviewSettings
from wsod.stages.review import serving


@pytest.fixture
def run(tmp_path):
    return run_to_review(tmp_path)


@pytest.fixture
def review(run, visit):  # noqa: F811
    with serving(run, ReviewSettings(1, 5)) as address:
        yield lambda screen=DESKTOP: settled(visit(address, screen))


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settled(page)


def on_screen(page, x, y):
    left, top, right, _ = corners(page, "#stage img")[0]
    return left + x * (right - left) / SIZE[0], top + y * (right - left) / SIZE[0]


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=2)
    page.mouse.up()


def touch(page, *moments):
    """Each moment lists the fingers' places on the screen."""
    session = page.context.new_cdp_session(page)
    kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
    for kind, fingers in zip(kinds, [*moments, []], strict=True):
        points = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def saved(run):
    boxed = [said for said in read_corrections(run).values() if said.instances is not None]
    return [[(found.name, *map(round, found.box)) for found in said.instances] for said in boxed]


def judged(run):
    return [answer.accepted for said in read_corrections(run).values() for answer in said.judgements]


def test_boxes_are_drawn_moved_resized_outlined_and_undone(review, run):
    page = review()
    press(page, "x")
    assert "Without a box" in page.text_content("#hint")
    drag(page, (10, 10), (40, 50))
    drag(page, (25, 30), (35, 35))
    drag(page, (50, 55), (60, 70))
    press(page, "+", "0", "Escape", "2")
    for _ in range(2):
        page.mouse.click(*on_screen(page, 160, 75))
    drag(page, (90, 20), (110, 40))
    press(page, "Delete", "u", "u", "Enter")
    assert saved(run) == [[("cat", 20, 15, 60, 70), ("dog", *OUTLINES[0])]]
    assert texts(page, "nav output") == ["1/2", "0/10"]

    page.reload()
    assert texts(settled(page), "#question mark") == ["dog", "cat"]
    press(page, "u")
    assert saved(run) == [] and sorted(texts(page, "#stage .label")) == ["cat", "dog"]
    press(page, "j", "2", "+", "+")
    drag(page, (60, 45), (50, 45))
    press(page, "j", "Delete", "Enter")
    assert saved(run) == [[("dog", 20, 15, 50, 70)]]


def test_the_keyboard_alone_gets_through_to_the_estimates(review, run):
    page = review()
    first = page.text_content("#name")
    press(page, "s")
    assert page.text_content("#name") != first
    press(page, "u")
    assert page.text_content("#name") == first
    press(page, "x", "b", *["ArrowRight"] * 3, "Shift+ArrowDown", "Enter", "Enter")
    assert [("cat", 85, 33, 119, 67)] in saved(run)
    page.keyboard.down("y")
    settled(page).keyboard.down("y")  # held, so it repeats
    settled(page).keyboard.up("y")
    assert judged(run) == [True]
    press(page, "u", *"nyyyy", *"nnnnn")
    assert sum(judged(run)) == 4 and texts(page, ".verdict") == ["checked: bad", "checked: good"]
    assert "4 of 5" in page.text_content("#verdicts") and page.locator("#cards .card").count() == 2

    page.locator("#cards .card").first.press("Enter")
    settled(page).click("#withdraw")
    assert settled(page).locator("#cards .card").count() == len(saved(run)) == 1
    page.click("#undo-last")
    assert settled(page).is_visible("#withdraw") and len(saved(run)) == 2
    page.click("#step-result")
    settled(page).click("#more")
    assert texts(settled(page), "nav output")[0] == "2/4"


def test_a_phone_draws_pinches_and_answers(review, run):
    page = review(PHONE)
    assert fits_across(page, "button, #stage img")
    assert max(bottom for *_, bottom in corners(page, "button")) <= PHONE["viewport"]["height"]
    page.tap("#clear")
    touch(page, *([on_screen(page, *point)] for point in [(20, 20), (40, 40), (70, 60)]))
    page.touchscreen.tap(*on_screen(page, 160, 75))
    (x, y), (left, _, right, _) = on_screen(page, 100, 50), corners(page, "#stage img")[0]
    touch(page, *([(x - reach, y), (x + reach, y)] for reach in (30, 45, 60)))
    zoomed = corners(page, "#stage img")[0]
    assert zoomed[2] - zoomed[0] == pytest.approx(2 * (right - left), rel=0.02)
    page.wait_for_timeout(500)  # let the pinch end, as a person would
    with page.expect_response(lambda response: response.request.method == "PUT"):
        page.tap("#accept")
    settled(page)
    assert saved(run) == [[("cat", 20, 20, 70, 60), ("cat", *OUTLINES[1])]]
    page.tap("#step-check")
    settled(page).tap("#no")
    assert fits_across(settled(page), "button, .asked") and judged(run) == [False]
    page.tap("#step-result")
    assert "0 of 1 judged" in settled(page).text_content("#verdicts")
    assert fits_across(settled(page), ".verdicts li, .card")


def test_a_second_tab_is_told_and_a_failed_save_keeps_the_work(review, run):
    page, other = review(), review()
    press(page, "x", "Enter")
    press(other, "Enter")
    assert "Another tab" in other.text_content("#fault") and saved(run) == [[]]
    assert other.locator("#stage .box").count() == 0

    name = page.text_content("#name")
    press(page, "b")
    page.click("#step-check")  # it asks whether to drop the change, and is told not to
    settled(page).route("**/boxes", lambda route: route.abort())
    press(page, "Enter")
    assert "does not answer" in page.text_content("#fault") and page.text_content("#name") == name
    page.unroute("**/boxes")
    press(page, "Enter")
    assert sorted(map(len, saved(run))) == [0, 2] and page.is_hidden("#fault")


def test_the_next_picture_is_fetched_before_it_is_needed(review):
    page = review()
    page.wait_for_load_state("networkidle")
    page.route("**/pixels", lambda route: route.abort())
    press(page, "Enter")
    assert page.locator("#stage img").evaluate("image => image.naturalWidth") == SIZE[0] and page.is_hidden("#fault")


@pytest.mark.parametrize("screen", SCREENS)
def test_names_are_text_however_many_classes_there_are(tmp_path, visit, screen):  # noqa: F811
    names = ["<img src=x onerror=alert(1)>", *(f"class {index:02}" for index in range(11))]
    found = {f"<b>{index}.png": [(name, 0.9, (0, 0, 9, 9))] for index, name in enumerate(names)}
    rows = "".join(f"{image},{boxes[0][0]}\n" for image, boxes in found.items())
    data = write(paint(tmp_path / "photos", found) / "tags.csv", "image,tags\n" + rows)
    with serving(made_run(tmp_path / "out", data, found)) as address:
        page = settled(visit(address, screen))
        assert texts(page, "#question mark, #stage .label, #name") == [names[0], names[0], "<b>0.png"]
        press(page, "j", "c", "End", "Enter", "Enter")
        assert saved(tmp_path / "out") == [[(names[-1], 0, 0, 9, 9)]]
        page.click("#step-result")
        assert names[0] in texts(settled(page), ".verdicts h3 span") and fits_across(page, ".verdicts li")
