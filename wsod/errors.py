"""Mistakes that the user can mend."""

from collections.abc import Sequence


class UserError(Exception):
    """The message names the file, the fault and the remedy. The command line prints it with no traceback."""


class UnreadableImage(UserError):
    """A picture that cannot be decoded. `--skip-unreadable` passes over these."""


def some_of(names: Sequence[str], limit: int = 3) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
