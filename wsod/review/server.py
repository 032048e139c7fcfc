"""Serve an app to the one person who has its address: on loopback, behind a token, and to no other site."""

import hmac
import re
import secrets
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

from flask import Flask, Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Response as PlainResponse

from wsod.errors import UserError

LOOPBACK = "127.0.0.1"
HOSTS = r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?"
"""With any port, as a tunnel may begin at another."""
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class QuietHandler(WSGIRequestHandler):
    def log(self, *_: Any, **__: Any) -> None:
        """A log of requests would bury the address, and repeat its token."""


@contextmanager
def listening(app: Flask, port: int) -> Iterator[str]:
    """Serve `app` on `port` (0 for any free one) from another thread, and yield its address.

    The token is the first part of every path. A cookie would also be sent to all other ports of this machine.
    """
    token = secrets.token_urlsafe(24)
    app.after_request(_with_headers)

    def guarded(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = Request(environ)
        given, slash, rest = environ["PATH_INFO"].removeprefix("/").partition("/")
        if fault := _fault(request, given, token):
            return PlainResponse(fault, 403, HEADERS)(environ, start_response)
        if not slash:
            return PlainResponse(status=307, headers={"Location": f"/{token}/"})(environ, start_response)
        return app(environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": f"/{rest}"}, start_response)

    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UserError(f"Port {port} cannot be used: {error.strerror}.\nPass another --port, or none.") from error
    with listener:
        server = make_server(LOOPBACK, port, guarded, True, request_handler=QuietHandler, fd=listener.fileno())
        thread = Thread(target=server.serve_forever, args=(0.1,), daemon=True)
        thread.start()
        try:
            yield f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        finally:
            server.shutdown()
            thread.join()


def _fault(request: Request, given: str, token: str) -> str | None:
    """Why a request is refused. Another Host is a site whose name was pointed at this machine."""
    host = request.headers.get("Host", "")
    if not re.fullmatch(HOSTS, host):
        return f"wsod review answers only at {LOOPBACK} and localhost."
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        return "wsod review answers only its own page."
    if not hmac.compare_digest(given.encode(), token.encode()):
        return "Open the whole address that wsod review printed. It is new each time that the command starts."
    return None


def _with_headers(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response
