"""`--config FILE`: options from a TOML file. The keys are whatever options the commands have."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from wsod.cli import options
from wsod.errors import UserError


def config_option() -> click.Option:
    return click.Option(
        ["--config"],
        type=options.PATH,
        metavar="FILE",
        is_eager=True,
        expose_value=False,
        callback=_set_defaults,
        help="Take options from a TOML file. Those on the command line win.",
    )


def _set_defaults(ctx: click.Context, param: click.Parameter, path: Path | None) -> None:
    """Keys at the top are for this command. A table is for the command of its name, and is checked in any case."""
    if path is None or ctx.resilient_parsing:
        return
    from wsod.datasets.readers.text import read_toml

    content = read_toml(path)
    commands: Mapping[str, click.Command] = getattr(ctx.find_root().command, "commands", {})
    tables = {name: keys for name, keys in content.items() if isinstance(keys, dict)}
    if unknown := [name for name in tables if name not in commands]:
        raise UserError(
            f"{path} has a table [{unknown[0]}], but there is no such command.\n{_hint(unknown[0], commands)}"
        )
    values = {name: _values(commands[name], keys, path) for name, keys in tables.items()}
    if ctx.command.name == "run" and tables and "run" not in tables:
        raise UserError(f"{path} has no table [run], and `run` reads no other.\nPut the options of `run` under [run].")
    top = _values(ctx.command, {key: value for key, value in content.items() if key not in tables}, path)
    ctx.default_map = top | values.get(ctx.command.name or "", {})


def _values(command: click.Command, keys: Mapping[str, Any], path: Path) -> dict[str, Any]:
    known = {
        name[2:]: option
        for option in command.params
        if isinstance(option, click.Option) and option.expose_value
        for name in option.opts
        if name.startswith("--")
    }
    values = {}
    for key, value in keys.items():
        if (option := known.get(key.replace("_", "-"))) is None:
            raise UserError(f"{path}: `wsod {command.name}` has no option {key}.\n{_hint(key, known)}")
        if option.name in values:
            raise UserError(f"{path} sets {key} twice, under two names.\nRemove one.")
        try:
            values[str(option.name)] = _as_typed(option, value)
        except click.BadParameter as error:
            raise UserError(f"{path}, {key}: {error.message}\nSee `wsod {command.name} --help`.") from error
    return values


def _as_typed(option: click.Option, value: Any) -> Any:
    """The value as it would come from the command line, so that `top = 1.5` is refused and not rounded."""
    if option.is_bool_flag:
        if not isinstance(value, bool):
            raise click.BadParameter("write true or false, with no quotes.")
        return value
    several = option.multiple or option.nargs != 1
    items = value if several and isinstance(value, list) else [value]
    if any(isinstance(item, bool | list | dict) for item in items):
        raise click.BadParameter("write one number or text.")
    try:
        texts = [str(Path(str(item)).expanduser()) if option.type is options.PATH else str(item) for item in items]
    except (ValueError, RuntimeError) as error:  # a number of thousands of digits, or the home of an unknown user
        raise click.BadParameter(str(error)) from error
    for text in texts:
        if "\0" in text:
            raise click.BadParameter("it holds a NUL character.")
        option.type.convert(text, option, None)
    return texts if several else texts[0]


def _hint(name: str, known: Mapping[str, Any]) -> str:
    close = difflib.get_close_matches(name, known, 1)
    return f"Did you mean {close[0]}?" if close else f"These are known: {', '.join(known)}."
