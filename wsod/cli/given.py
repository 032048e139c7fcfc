"""Tell the options that the user typed from those at their defaults."""

from collections.abc import Iterable

import click
from click.core import ParameterSource


def given(names: Iterable[str]) -> list[str]:
    context = click.get_current_context()
    return [name for name in names if context.get_parameter_source(name) != ParameterSource.DEFAULT]
