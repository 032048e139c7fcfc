"""Put the report together: one HTML file that loads nothing."""

import json
from html import escape
from importlib import resources
from string import Template
from typing import Any

START = '<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="wsod '


def assets() -> dict[str, str]:
    """The page's template, style and script. The last two begin with what the review page also uses."""

    def text(*names: str) -> str:
        return "".join(resources.files(__package__).joinpath(name).read_text("utf-8") for name in names)

    return {"html": text("page.html"), "css": text("cards.css", "page.css"), "js": text("cards.js", "page.js")}


def render(stamp: str, title: str, sections: str, gallery: dict[str, Any]) -> str:
    """`stamp` stands for the inputs, and follows START."""
    parts = assets()
    # With no `<` in it, nothing in the data can end its script element.
    data = json.dumps(gallery, separators=(",", ":")).replace("<", "\\u003c")
    page = Template(parts["html"]).substitute(parts, title=escape(title), sections=sections, data=data)
    return f'{START}{stamp}">\n{page}'
