"""wsod as users install it. Its dependencies come from the environment of the tests."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import SMALL_RUN

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).resolve().parents[1]


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(site, *what):
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, *what)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, so that nothing is built in the checkout."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(CHECKOUT / "wsod", folder / "wsod", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    for line in ("init", "add --all", "-c user.name=test -c user.email=test@example.com commit --message all"):
        call("git", *line.split(), cwd=folder)
    return folder


def run_installed(site, shapes, folder):
    """Run the whole default pipeline with the packages in `site` first, and return where cv2 came from."""
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(site)}}
    found = call(sys.executable, "-c", "import cv2, wsod; print(wsod.__file__); print(cv2.__file__)", **options)
    ours, cv2 = map(Path, found.splitlines())
    assert ours.is_relative_to(site)
    call(site / "bin/wsod", "run", shapes / "train.txt", "-o", "out", *SMALL_RUN, **options)
    call(site / "bin/wsod", "report", "out/detections.h5", "-o", "report.html", **options)
    assert "train000.jpg" in (folder / "report.html").read_text()
    return cv2


def test_a_wheel_is_whole_and_runs(repository, shapes, tmp_path):
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert set(call("git", "ls-files", "wsod", cwd=repository).splitlines()) <= set(archive.namelist())
    install(tmp_path / "site", wheel)
    run_installed(tmp_path / "site", shapes, tmp_path)


def test_a_git_install_runs_with_plain_opencv_over_ours(repository, shapes, tmp_path):
    install(tmp_path / "site", f"git+{repository.as_uri()}", "opencv-python")
    assert run_installed(tmp_path / "site", shapes, tmp_path).is_relative_to(tmp_path / "site")
