"""The oldest versions that pyproject.toml allows. torch and torchvision, which are large, stay as they are."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).resolve().parents[2]
TESTS = (
    "networks/test_fast_paths.py",
    "networks/test_weights.py",
    "linear/test_objective.py",
    "datasets/test_images.py",
    "artifacts/test_robust_files.py",
)


def oldest_series():
    for line in tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]:
        requirement = Requirement(line)
        for bound in (part.version for part in requirement.specifier if part.operator == ">="):
            yield requirement.name, f"{requirement.name}=={bound if '.' in bound else bound + '.0'}.*"


@pytest.mark.slow
def test_the_lower_bounds_load_the_networks_and_read_files(tmp_path):
    pins = {name: pin for name, pin in oldest_series() if not name.startswith("torch")}
    install = sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", tmp_path
    subprocess.run([*install, "--no-deps", pins.pop("timm")], check=True)  # it would bring another torch
    subprocess.run([*install, *pins.values()], check=True)
    command = sys.executable, "-m", "pytest", "-q", *(f"tests/{name}" for name in TESTS)
    subprocess.run(
        command,
        cwd=CHECKOUT,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        check=True,
    )
