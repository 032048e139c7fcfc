"""Refuse a setting that is out of range."""

from typing import get_args

from wsod.errors import UserError


def require(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise UserError(f"{name} is {value!r}, but must be {wanted}.")


def require_choice(name: str, value: str, choices: object) -> None:
    require(value in get_args(choices), name, value, "one of " + ", ".join(get_args(choices)))
