"""The review's server and its questions, without a browser."""

import io
import json
import shutil
import signal
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.parse import urlsplit

import pytest
from conftest import refused
from PIL import Image
from review_samples import NAMES, OBJECT, SIZE, run_to_review
from samples import detections_file, paint

from benchmarks.reviewer import send, simulate
from wsod.artifacts.corrections import read_corrections
from wsod.artifacts.summary import read_summary
from wsod.datasets import read_dataset
from wsod.matching.corrected import boxed_images_of
from wsod.review.questions import Questions
from wsod.review.run import ReviewedRun
from wsod.settings.review import ReviewSettings
from wsod.stages.review import serving

BOXES = [{"class": 0, "box": [1.25, 2, 30, 40]}]


@pytest.fixture
def run(tmp_path):
    return run_to_review(tmp_path)


@pytest.fixture
def address(run):
    with serving(run, ReviewSettings(2, 5)) as address:
        yield address


def fetch(address, path, **headers):
    """The status and body. `path` is sent as it is, with TOKEN standing for the token."""
    parts = urlsplit(address)
    connection = HTTPConnection(parts.netloc)
    connection.request("GET", path.replace("TOKEN", parts.path.strip("/")), headers=headers)
    response = connection.getresponse()
    return response.status, response.read()


def status_of(*request):
    with pytest.raises(HTTPError) as raised:
        send(*request)
    return raised.value.code


def test_only_the_page_with_the_token_is_served_and_only_the_runs_pictures(address, run):
    digest = send(address, "GET", "questions")["fix"][0]["image"]
    pixels, netloc = f"/TOKEN/api/images/{digest}/pixels", urlsplit(address).netloc
    assert urlsplit(address).hostname == "127.0.0.1"
    assert Image.open(io.BytesIO(fetch(address, pixels, Origin=f"http://{netloc}")[1])).size == SIZE
    assert fetch(address, pixels, Host="localhost:9000")[0] == 200  # through a tunnel
    assert fetch(address, "/TOKEN")[0] == 307
    for path in ("/", "/api/questions", pixels.replace("TOKEN", "wrong"), "/%C3%A9/"):
        assert fetch(address, path)[0] == 403
    for headers in ({"Host": "localhost.example"}, {"Origin": "http://site.example"}, {"Origin": "null"}):
        assert fetch(address, pixels, **headers)[0] == 403
    for path in ("api.py", "../summary.json", "api/images/0/pixels", "api/images/..%2Fboxes.csv/pixels"):
        assert fetch(address, f"/TOKEN/{path}")[0] == 404
    paint(run.parent / "photos", NAMES, (9, 9))
    assert fetch(address, pixels)[0] == 404


def test_bad_answers_are_refused_and_nothing_is_saved(address, run):
    state = send(address, "GET", "questions")
    path = f"images/{state['fix'][0]['image']}/boxes"
    sides = [0, 0, 9], [0, 0, "9", 9], [0, 0, float("nan"), 9], [9, 9, 1, 1], [300, 0, 400, 9], "abcd"
    for boxes in (3, [None], [{"class": 2, "box": OBJECT}], *([{"class": 0, "box": box}] for box in sides)):
        assert status_of(address, "PUT", path, {"boxes": boxes, "was": None}) == 400
    assert status_of(address, "PUT", path, []) == 400
    assert status_of(address, "PUT", f"checks/{state['check'][0]['id']}", {"accepted": "yes", "was": None}) == 400
    assert status_of(address, "PUT", f"checks/{state['fix'][0]['id']}", {"accepted": True, "was": None}) == 400
    assert status_of(address, "PUT", "checks/0", {"accepted": True, "was": None}) == 404
    assert read_corrections(run) == {}


def test_two_servers_lose_no_answer_and_replace_none_unseen(address, run):
    with serving(run, ReviewSettings(2, 5)) as other, ThreadPoolExecutor(4) as pool:
        state = send(address, "GET", "questions")
        assert send(other, "GET", "questions") == state
        paths = [f"checks/{question['id']}" for question in state["check"]]
        list(
            pool.map(
                lambda at, path: send(at, "PUT", path, {"accepted": True, "was": None}), [address, other] * 5, paths
            )
        )
        assert [question["answer"] for question in send(other, "GET", "questions")["check"]] == [True] * 10
        assert status_of(other, "PUT", paths[0], {"accepted": False, "was": None}) == 409

        path = f"images/{state['fix'][0]['image']}/boxes"
        send(address, "PUT", path, {"boxes": BOXES, "was": None})
        assert status_of(other, "PUT", path, {"boxes": [], "was": None}) == 409
        assert send(other, "GET", "questions")["fix"][0]["answer"] == BOXES


def test_the_command_keeps_answers_through_a_kill_and_imports_no_torch(run):
    def start():
        script = "import sys, wsod.cli; wsod.cli.main(standalone_mode=False); sys.exit('torch' in sys.modules)"
        process = subprocess.Popen(
            [sys.executable, "-c", script, "review", run],
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        return process, process.stdout.readline().split()[-1]

    process, address = start()
    try:
        state = send(address, "GET", "questions")
        send(address, "PUT", f"skips/{state['fix'][0]['id']}", {"skipped": True})
        state = send(address, "PUT", f"images/{state['fix'][1]['image']}/boxes", {"boxes": BOXES, "was": None})
        for question in state["check"][:5]:
            state = send(address, "PUT", f"checks/{question['id']}", {"accepted": False, "was": None})
    finally:
        process.kill()
    process, again = start()
    try:
        assert urlsplit(again).path != urlsplit(address).path and send(again, "GET", "questions") == state
    finally:
        process.send_signal(signal.SIGINT)
    assert "cat — checked: bad" in process.communicate()[0] and process.returncode == 0


def test_the_sample_is_uniform_over_the_exported_boxes_of_unboxed_pictures(run):
    reviewed, counts = ReviewedRun(run, None), Counter()
    for model in range(120):
        reviewed.model = str(model)
        counts.update(Questions(reviewed, 0, 3).to_check({}))
    exported = boxed_images_of(run, {}).detections
    boxes = zip(exported.box_images, exported.box_classes.tolist(), exported.boxes.tolist(), strict=True)
    assert set(counts) == {(reviewed.digests[row], column, tuple(box)) for row, column, box in boxes}
    assert len(counts) == 24 and 15 <= min(counts.values()) <= max(counts.values()) <= 45  # 30 are expected


def test_a_simulated_reviewer_gets_estimates_and_a_new_model_a_new_round(run, tmp_path):
    figures = simulate(run, read_dataset(tmp_path / "boxes.csv"), ReviewSettings(3, 20))
    corrections = read_corrections(run)
    boxed = {digest for digest, said in corrections.items() if said.instances}
    assert len(boxed) == 6 and all(corrections[digest].instances[0].box == OBJECT for digest in boxed)
    assert not any(corrections[digest].judgements for digest in boxed)
    for name, verdict in read_summary(run).classes.items():
        assert verdict.verdict == "checked" and verdict.box_precision.judged == figures[name]["n_boxes"] == 9
        assert verdict.box_precision.precision == pytest.approx(figures[name]["true_precision"])

    with serving(run_to_review(tmp_path, model="second")) as address:
        state = send(address, "GET", "questions")
    assert len(state["fix"]) == 6 and boxed.isdisjoint(question["image"] for question in state["fix"])
    assert state["check"] == [] and read_corrections(run) == corrections  # every other box was judged before


def test_a_run_of_the_first_release_gets_estimates_too(tmp_path):
    found = {f"{index}.png": [("cat", 0.9, (0, 0, 9, 9))] for index in range(3)}
    detections_file(tmp_path / "out/detections.h5", paint(tmp_path / "photos", found), found)
    with serving(tmp_path / "out", ReviewSettings(0, 2)) as address:
        first = send(address, "GET", "questions")["check"][0]
        send(address, "PUT", f"checks/{first['id']}", {"accepted": True, "was": None})
        assert "1 of 1 random boxes were right" in send(address, "GET", "result")["html"]


def test_faults_are_named_with_a_remedy(run, tmp_path):
    assert "has no detections.h5" in refused("review", tmp_path)
    assert "is not a folder" in refused("review", run / "model.h5")
    assert "cannot be negative" in refused("review", run, "--sample", -1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refused("review", run, "--port", taken.getsockname()[1])
    shutil.move(tmp_path / "photos", tmp_path / "moved")
    assert "--images" in refused("review", run)
    (tmp_path / "moved/cat/0.png").unlink()
    with serving(run, images=tmp_path / "moved") as address:
        state = send(address, "GET", "questions")
    assert len(state["check"]) == 23 and "cat/0.png" not in json.dumps(state)
