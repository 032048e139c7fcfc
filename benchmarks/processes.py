"""What a cold process costs."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import click

WSOD = "import runpy; runpy.run_module('wsod', run_name='__main__')"
# A child's getrusage() peak starts from its parent's memory; the kernel's VmHWM does not.
TELL_PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"


class Cost(NamedTuple):
    log: str
    seconds: float
    core_seconds: float
    peak_bytes: int


def measured(*arguments: object, script: str = WSOD, folder: Path | None = None) -> Cost:
    command = [sys.executable, "-c", TELL_PEAK + script, *map(str, arguments)]
    start, before = time.perf_counter(), os.times()
    result = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    if result.returncode:
        raise click.ClickException(result.stderr)
    seconds, core_seconds = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    return Cost(result.stderr, seconds, core_seconds, 1024 * int(re.search(r"VmHWM:\s*(\d+)", result.stdout)[1]))
