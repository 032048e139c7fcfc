import logging
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from demo.pictures import draw_set
from wsod.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"
SMALL_RUN = "--size", 224, "--max-boxes", 200


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is not there")
    return SHARED / name


def invoke(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def wsod(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result


def refused(*arguments):
    """The message of a command that must fail."""
    result = invoke(*arguments)
    assert result.exit_code != 0, result.output
    assert result.stderr.count("Error:") == 1
    assert not result.stdout
    return result.stderr


@pytest.fixture(autouse=True)
def plain_logging():
    """The command line takes over the logger; give it back to caplog."""
    log = logging.getLogger("wsod")
    log.handlers, log.propagate = [], True


@pytest.fixture(autouse=True, scope="session")
def short_training(request):
    """Only the accuracy tests need the head's full training."""
    with pytest.MonkeyPatch.context() as patch:
        if request.config.option.markexpr != "accuracy":
            patch.setattr("wsod.head.training.MIN_STEPS", 120)
        yield


@pytest.fixture(scope="session")
def voc_mini():
    return shared("voc-mini") / "ImageSets/Main"


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """The split files of a small synthetic data set in VOC form."""
    return draw_set(tmp_path_factory.mktemp("shapes"), n_train=18, n_test=4)


@pytest.fixture(scope="session")
def finished(shapes, tmp_path_factory):
    """The folder of a whole run on `shapes`, with real weights at a small input size."""
    folder = tmp_path_factory.mktemp("run")
    wsod("run", shapes / "train.txt", "-o", folder, "--test", shapes / "test.txt", *SMALL_RUN)
    return folder
