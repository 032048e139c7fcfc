"""XML files."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

from wsod.datasets.readers.text import check_size
from wsod.errors import UserError

DECLARED_ENCODING = re.compile(rb"<\?xml[^>]{1,80}encoding\s*=\s*[\"']([\w.-]+)")


def read_xml(path: Path, limit: int) -> Element:
    """The root element, without namespaces. `limit` is the largest size of file, in bytes."""
    check_size(path, limit)
    content = path.read_bytes().lstrip()
    try:
        # The parser itself knows no encoding with several bytes a character, other than UTF-8 and UTF-16.
        text = content.decode(declared[1].decode()) if (declared := DECLARED_ENCODING.match(content)) else None
        # Without its NUL bytes UTF-16 spells markup as ASCII does.
        markup = content.replace(b"\0", b"") if text is None else text.encode()
        if b"<!ENTITY" in markup:
            raise UserError(f"{path} defines XML entities, which are not read.\nWrite their text in place.")
        root = fromstring(content if text is None else text)
    except (LookupError, UnicodeError) as error:
        raise UserError(f"{path} is not in the encoding that it declares: {error}.\nMend its first line.") from error
    except (ParseError, ValueError) as error:
        raise UserError(f"{path} is not well-formed XML: {error}.\nMend the file.") from error
    if b"xmlns" in markup:
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
    return root
