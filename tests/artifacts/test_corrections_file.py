import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from wsod.artifacts import corrections as store
from wsod.artifacts.run_tags import RunTags, read_run_tags, write_run_tags
from wsod.datasets.corrections import Correction, Judgement, corrected_labels
from wsod.datasets.model import Instance, Tags
from wsod.errors import UserError

CAT = Instance("猫", (1.25, 2.0, 30.123456789, 40.0))
YES = Judgement("dog", (1.0, 2.0, 3.0, 4.0), True, True, "abc")


def test_answers_come_back_exactly(tmp_path):
    assert store.read_corrections(tmp_path) == {}
    boxes = CAT, CAT._replace(difficult=True, crowd=True)
    store.save_boxes(tmp_path, "a", "caf\udce9.jpg", boxes)
    store.save_boxes(tmp_path, "b", "b.jpg", ())
    store.save_judgement(tmp_path, "a", "a.jpg", YES)
    assert store.read_corrections(tmp_path) == {
        "a": Correction("caf\udce9.jpg", boxes, "review", (YES,)),
        "b": Correction("b.jpg", ()),
    }
    assert '{"class": "猫", "box": [1.25, 2.0, 30.123456789, 40.0]},\n' in (tmp_path / store.CORRECTIONS).read_text()


def test_undo_withdraws_one_answer_and_no_other(tmp_path):
    with store.updating(tmp_path) as corrections:
        corrections["a"] = Correction("a.jpg", (CAT,), "boxes")
    before = store.save_boxes(tmp_path, "a", "a.jpg", ())
    for digest, answer in (("a", YES), ("a", no := YES._replace(accepted=False)), ("b", YES)):
        store.save_judgement(tmp_path, digest, f"{digest}.jpg", answer)
    store.restore_boxes(tmp_path, "a", before)
    store.withdraw_judgement(tmp_path, "b", YES)
    assert store.read_corrections(tmp_path) == {"a": Correction("a.jpg", (CAT,), "boxes", (no,))}


def answer_twenty(folder, name):
    for index in range(20):
        store.save_judgement(folder, "a", "a.jpg", YES._replace(name=f"{name}{index}"))


def test_two_processes_lose_nothing(tmp_path):
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        list(pool.map(answer_twenty, [tmp_path] * 2, "xy"))
    assert len(store.read_corrections(tmp_path)["a"].judgements) == 40


def entry(**fields):
    return json.dumps({"version": 1, "images": {"a": {"image": "a.jpg", **fields}}})


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "line 1"),
        (entry()[:-1], "line 1"),
        ("[]", "version"),
        ('{"version": 2}', "Upgrade wsod"),
        ('{"version": 1, "images": {"a": {"image": "a"}, "a": {"image": "b"}}}', '"a" is there twice'),
        (entry(boxs=[]), '"boxs" is none of'),
        (entry(boxes=[{"class": "cat", "box": [1, 2, 3]}]), "four numbers"),
        (entry(boxes=[{"class": "cat", "box": [1, 2, 3, float("nan")]}]), "four numbers"),
        (entry(boxes=[{"class": "cat", "box": [9, 2, 3, 4]}]), "x0, y0, x1, y1"),
        (entry(judgements=[{"class": "cat", "box": [1, 2, 3, 4], "accepted": "no"}]), "true or false"),
    ],
)
def test_a_damaged_file_is_explained_and_kept(tmp_path, text, fault):
    (path := tmp_path / store.CORRECTIONS).write_text(text)
    with pytest.raises(UserError, match=fault):
        store.save_judgement(tmp_path, "a", "a.jpg", YES)
    assert path.read_text() == text


def test_a_bad_answer_cannot_damage_the_file(tmp_path):
    store.save_boxes(tmp_path, "a", "a.jpg", (CAT,))
    with pytest.raises(UserError, match="Nothing was changed"):
        store.save_boxes(tmp_path, "a", "a.jpg", (Instance("cat", (5, 5, 1, 1)),))
    assert store.read_corrections(tmp_path)["a"].instances == (CAT,)


def test_corrections_win_over_tags():
    corrections = {
        "reviewed": Correction("", (CAT,)),
        "boxed": Correction("", (CAT,), "boxes"),
        "emptied": Correction("", (), "edited export"),
        "judged": Correction("", judgements=(YES._replace(name="猫"), YES._replace(accepted=False))),
    }
    labels = corrected_labels(np.tile([1, -1], (5, 1)), ["Dog", "猫"], [*corrections, "other"], corrections)
    assert labels.tolist() == [[-1, 1], [1, 1], [-1, -1], [1, 1], [1, -1]]


def test_a_runs_tags_come_back_by_digest(tmp_path):
    labels = np.array([[1, -1], [0, 0], [0, -1], [-1, -1]], np.int8)
    tags = Tags(tmp_path / "tags.csv", tmp_path, [*"abcd"], ["cat", "dog"], labels)
    assert read_run_tags(tmp_path) is None
    write_run_tags(tmp_path, RunTags(tags, [*"ABCD"]))
    found = read_run_tags(tmp_path)
    assert (found.tags.source, found.tags.root, found.tags.paths) == (tags.source, tmp_path, tags.paths)
    assert found.labels_of("DCBAZ").tolist() == [*labels[::-1].tolist(), [0, 0]]
