"""The command line. Each command parses, calls its stage and prints; heavy imports wait until it runs."""

import atexit
import errno
import gc
import io
import sys
from typing import Any

import click

from wsod.cli import (
    completion,
    detect,
    download,
    evaluate,
    export,
    features,
    imports,
    info,
    masks,
    prior,
    proposals,
    refine,
    report,
    review,
    run,
    train,
)
from wsod.cli.config import config_option
from wsod.errors import UserError
from wsod.runtime.progress import log_to_stderr


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            fault = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(
                f"{fault}\nMend that and run the command again; finished work is kept."
            ) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="wsod")
def main() -> None:
    """Learn to put boxes on objects from image-level tags alone.

    DATA is a folder of class folders, a table of tags or boxes, a COCO JSON, a YOLO data.yaml, a VOC split file,
    a labelling tool's export, or a plain folder of pictures.

    \b
    wsod run photos/ -o out/
    wsod detect out/model.h5 new.jpg --draw drawn/
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # names print in any locale
    log_to_stderr()
    # Torch's import makes a million objects that live to the end. Looking for garbage among them takes a second.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # from 3.9, it prints a page about the objects that were not collected
        gc.freeze()


for module in (
    run,
    proposals,
    features,
    train,
    masks,
    prior,
    refine,
    detect,
    evaluate,
    export,
    report,
    review,
    info,
    imports,
    download,
):
    module.command.params.append(config_option())
    main.add_command(module.command)
main.add_command(completion.command)
