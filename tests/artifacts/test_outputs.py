"""Only what wsod wrote, and nobody changed, is replaced."""

import os
from pathlib import Path

import pytest
from conftest import refused, wsod
from samples import as_table, detections_file, write

from wsod.artifacts.outputs import claim_file, new_folder, text_file
from wsod.errors import UserError


@pytest.fixture
def command(tmp_path):
    return "export", detections_file(tmp_path / "d.h5", as_table(tmp_path / "photos")), "--format"


@pytest.mark.parametrize("form", ["csv", "counts", "coco", "coco-results", "label-studio"])
def test_an_edited_foreign_or_read_only_file_is_kept(command, tmp_path, form):
    output = tmp_path / "out.txt"
    wsod(*command, form, "-o", output)
    first = output.read_text()
    wsod(*command, form, "-o", output, "--min-score", 0)
    assert output.read_text() != first
    output.chmod(0o444)
    assert "is read-only" in refused(*command, form, "-o", output)
    output.chmod(0o644)
    edited = write(output, first[:-2] + "7" + first[-1]).read_text()
    assert "was changed after wsod wrote it" in refused(*command, form, "-o", output)
    assert "not known to be" in refused(*command, form, "-o", foreign := write(tmp_path / "theirs.txt", first))
    assert (output.read_text(), foreign.read_text()) == (edited, first)
    output.unlink()
    wsod(*command, form, "-o", output)


def test_a_failed_write_leaves_the_old_file_replaceable(tmp_path):
    with text_file(output := tmp_path / "out.csv") as stream:
        stream.write("old")
    with pytest.raises(KeyboardInterrupt), text_file(output) as stream:
        stream.write("new")
        raise KeyboardInterrupt
    assert claim_file(output) == "old"


def test_a_known_start_is_trusted_only_without_a_receipt(tmp_path):
    page = write(tmp_path / "report.html", "<ours> 0.1")
    assert claim_file(page, "<ours>") == "<ours> 0.1"
    with text_file(page) as stream:
        stream.write("<ours> new")
    with pytest.raises(UserError, match="was changed"):
        claim_file(write(page, "<ours> with notes"), "<ours>")


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs /dev/fd")
def test_redirected_output_is_appended(command, tmp_path):
    collected, before = write(tmp_path / "all.csv", "earlier\n"), os.dup(1)
    with collected.open("a") as file:
        os.dup2(file.fileno(), 1)
        try:
            wsod(*command, "csv", "-o", "/dev/stdout")
        finally:
            os.dup2(before, 1)
            os.close(before)
    assert collected.read_text() == "earlier\n" + wsod(*command, "csv", "-o", "-").stdout
    assert "is a folder" in refused(*command, "yolo", "-o", "-")


def test_a_folder_is_replaced_only_while_nobody_has_changed_it(command, tmp_path):
    wsod(*command, "yolo", "-o", folder := tmp_path / "yolo", "--val", 0.3)
    write(folder / "labels.cache", "left by training")
    wsod(*command, "yolo", "-o", folder)
    assert not (folder / "val.txt").exists()
    with pytest.raises(UserError, match="was changed after"), new_folder(folder):
        corrected = write(folder / "labels/a.txt", "0 .5 .5 .1 .1")
    assert "was changed after" in refused(*command, "yolo", "-o", folder)
    assert "not an empty folder" in refused(*command, "voc", "-o", tmp_path / "photos")
    assert corrected.read_text() == "0 .5 .5 .1 .1"
