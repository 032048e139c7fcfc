"""The versioned JSON files of a run's folder, which people may read and edit."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from wsod.artifacts.files import replacing
from wsod.errors import UserError


def write_json(path: Path, version: int, content: Mapping[str, Any], levels: int) -> None:
    """Replace `path` in one step. The outer `levels` of nesting get a line for each item."""
    text = _laid_out({"version": version, **content}, levels, "") + "\n"
    with replacing(path) as temporary:
        # A file name that is not UTF-8 holds surrogates, and their Python escapes are JSON's too.
        temporary.write_text(text, "utf-8", "backslashreplace")


def _laid_out(value: Any, levels: int, margin: str) -> str:
    if not (levels and value and isinstance(value, dict | list)):
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    inner = margin + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _laid_out(item, levels - 1, inner) for item in value) + f"\n{margin}]"
    lines = (f"{inner}{_laid_out(key, 0, '')}: {_laid_out(item, levels - 1, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{margin}}}"


def read_json[Content](
    path: Path, version: int, parse: Callable[[dict[str, Any]], Content], remedy: str
) -> Content | None:
    """What `parse` makes of the file's object, or None if there is no file. `remedy` ends the message of a fault."""
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        if not isinstance(content, dict) or not isinstance(found := content.pop("version", None), int):
            raise ValueError('it has no "version"')
        if found > version:
            raise UserError(f"{path} has the newer format {found}.\nUpgrade wsod.")
        return parse(content)
    except FileNotFoundError, NotADirectoryError:
        return None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{path} cannot be read: {fault}.\n{remedy}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(content := dict(pairs)) < len(pairs):
        raise ValueError(f'"{Counter(key for key, _ in pairs).most_common(1)[0][0]}" is there twice')
    return content
