"""What `run` does around its steps, which are replaced by ones that need no network."""

import logging
import os
import shutil
from functools import partial

import h5py
import pytest
from conftest import refused, wsod
from samples import detections_file, paint, write

import wsod as library
from wsod.artifacts.corrections import read_corrections
from wsod.artifacts.files import Header
from wsod.artifacts.models import StoredModel, write_model
from wsod.datasets import read_dataset
from wsod.pipeline.folder import claimed, note_jobs
from wsod.pipeline.inputs import read_test
from wsod.pipeline.steps import Pipeline, Step
from wsod.stages.proposals import make_proposals
from wsod.stages.summary import make_summary

FOUND = {"0.jpg": [("cat", 0.9, (1, 1, 20, 20)), ("dog", 0.1, (1, 1, 20, 20))]}


@pytest.fixture
def pipelines(tmp_path, monkeypatch):
    """Those that ran."""
    paint(tmp_path / "photos", ["cat/0.jpg", "cat/1.jpg", "dog/2.jpg", "negative/3.jpg"])
    monkeypatch.chdir(tmp_path)
    ran = []

    def steps(self):
        def train(_):
            logging.getLogger("wsod.solver").info("L-BFGS converged.")
            write_model(StoredModel(self.model, Header("model", {}, {}, "digest", ["cat", "dog"]), 0.5, {}))

        def detect(name, data):
            return Step(self.folder / name, "detect", data, lambda _: detections_file(self.folder / name, data, FOUND))

        def summarise(_):
            make_summary(self.folder, self.data, self.test)

        ran.append(self)
        found = [detect("detections.h5", self.data), *([detect("test-detections.h5", self.test)] if self.test else [])]
        summary = Step(self.folder / "summary.json", "summary", self.data, summarise)
        return [Step(self.model, "refine", self.data, train), *found, summary]

    monkeypatch.setattr(Pipeline, "steps", steps)
    monkeypatch.setattr("wsod.pipeline.run.download", lambda *_: None)
    return ran


def test_a_run_says_what_it_understood_and_ends_with_the_verdicts(pipelines):
    result = wsod("run", "photos", "-o", "my out")
    assert "4 pictures: 3 with a class, 1 with none of them, and 0 untagged" in result.stderr
    assert ["dog", "1", "3"] in [line.split() for line in result.stderr.splitlines()]
    assert "training the detector" in result.stderr and "L-BFGS" not in result.stderr
    assert "cat, dog — doubtful" in result.stdout and result.stdout.endswith("wsod review 'my out'\n")
    assert "L-BFGS" in wsod("run", "photos", "-o", "my out", "--verbose").stderr


def test_paths_may_be_strings_and_corrections_reach_every_later_run(pipelines, tmp_path):
    paint(tmp_path / "test", ["cat/a.jpg", "dog/b.jpg"], quality=20)
    write(tmp_path / "work/boxes.csv", "image,class,x0,y0,x1,y1\ncat/1.jpg,dog,5,5,30,30\n")
    outcome = library.run("photos", "out", test="test", boxes="work/boxes.csv")
    assert [(case.image, case.name) for case in outcome.summary.contradictions] == [("cat/1.jpg", "dog")]
    assert "cat/1.jpg has 'dog'" in wsod("run", "photos", "-o", "out").stdout
    assert pipelines[-1].corrections == read_corrections(tmp_path / "out") != {}


def test_an_earlier_runs_results_go_and_other_files_stay(pipelines, tmp_path):
    paint(tmp_path / "test", ["cat/a.jpg", "dog/b.jpg"], quality=20)
    wsod("run", "photos", "-o", "out", "--test", "test")
    shutil.copy("out/test-detections.h5", "out/my-detections.h5")
    h5py.File("out/pseudo-boxes.h5", "w").close()
    assert "Removing test-detections.h5" in wsod("run", "photos", "-o", "out").stderr
    left = {path.name for path in (tmp_path / "out").glob("*.h5")}
    assert left == {"model.h5", "detections.h5", "my-detections.h5", "pseudo-boxes.h5"}


@pytest.mark.parametrize("name", ["summary.json", "corrections.json", "run-tags.json"])
def test_somebody_elses_file_is_refused_before_any_work(pipelines, tmp_path, name):
    mine = write(tmp_path / "out" / name, '{"mine": 1}')
    assert name in refused("run", "photos", "-o", "out")
    assert mine.read_text() == '{"mine": 1}' and not pipelines


def test_a_second_run_in_a_folder_is_refused(pipelines, tmp_path):
    with claimed(tmp_path / "out", []):
        assert "Another run is at work" in refused("run", "photos", "-o", "out")
    wsod("run", "photos", "-o", "out")


def test_queued_jobs_hold_the_folder(pipelines, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    note_jobs(tmp_path / "out", ["7", "8"])
    write(tmp_path / "bin/squeue", "#!/bin/sh\necho 8\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    assert "scancel 8" in refused("run", "photos", "-o", "out")
    write(tmp_path / "bin/squeue", "#!/bin/sh\n")
    wsod("run", "photos", "-o", "out")


@pytest.mark.parametrize("made_before", [False, True])
def test_a_stopped_run_inside_the_data_is_no_class(pipelines, tmp_path, monkeypatch, made_before):
    if made_before:
        (tmp_path / "photos/out").mkdir()
    monkeypatch.setattr("wsod.pipeline.run.download", lambda *_: open("nowhere"))  # noqa: PTH123, SIM115
    assert "nowhere" in refused("run", "photos", "-o", "photos/out")
    assert read_dataset("photos").tags().classes == ["cat", "dog"]


def test_a_class_folder_as_the_output_keeps_its_pictures(pipelines):
    wsod("run", "photos", "-o", "photos/cat")
    assert read_dataset("photos").tags().classes == ["cat", "dog"]


def test_a_class_without_negatives_needs_the_box_prior(pipelines, tmp_path):
    write(tmp_path / "photos/tags.csv", "image,tags\ncat/0.jpg,cat\ndog/2.jpg,cat;dog\n")
    assert "no negative picture for the class 'cat'" in refused("run", "photos/tags.csv", "-o", "out", "--no-box-prior")
    result = wsod("run", "photos/tags.csv", "-o", "out")
    assert "without 'cat', so it is trained from its name" in result.stderr and "from its name" in result.stdout


def test_images_serves_only_test_data_with_no_pictures_of_its_own(pipelines, tmp_path):
    train, table = paint(tmp_path / "train", ["0.jpg", "1.jpg"]), "image,label\n0.jpg,cat\n1.jpg,dog\n"
    test = write(paint(tmp_path / "test", ["0.jpg", "1.jpg"], quality=20) / "tags.csv", table)
    bare = write(tmp_path / "tables/tags.csv", table)
    assert read_test(test, None, train).root == test.parent and read_test(bare, None, train).root == train
    assert "--test-images" in refused("run", bare, "--images", train, "--test", bare, "-o", "out")


def test_copies_of_training_pictures_are_left_out_of_the_test_scores(pipelines, tmp_path):
    shutil.copy("photos/cat/0.jpg", paint(tmp_path / "test", ["a.jpg"], quality=20))
    write(tmp_path / "test/boxes.csv", "image,class,x0,y0,x1,y1\n0.jpg,cat,1,1,20,20\na.jpg,cat,1,1,20,20\n")
    assert library.run("photos", "out", test="test/boxes.csv").scores["test-detections.h5"].mean.map == 0
    assert (
        "1 of the 2 pictures are byte copies" in wsod("run", "photos", "-o", "out", "--test", "test/boxes.csv").stdout
    )


def test_the_plan_of_a_rerun_counts_what_may_be_redone(pipelines, monkeypatch):
    later_steps = Pipeline.steps

    def steps(self):
        make = partial(make_proposals, self.data, output := self.folder / "proposals.h5", self.settings.proposals)
        new_kind = Step(self.folder / "new.h5", "new", self.data, lambda _: None)
        return [Step(output, "proposals", self.data, make), new_kind, *later_steps(self)]

    def plan(*options):
        lines = wsod("run", "photos", "-o", "out", "--engine", "opencv", *options).stderr.splitlines()
        return {line.split()[0]: line for line in lines if "  " in line}

    monkeypatch.setattr(Pipeline, "steps", steps)
    assert "up to" not in plan()["total"]
    again = plan()
    assert "done" in again["proposals.h5"] and "up to 25 s" in again["model.h5"] and "up to" in again["total"]
    assert "done" not in plan("--max-boxes", 5)["proposals.h5"]
