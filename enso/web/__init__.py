"""What both pages' servers share: refusals with a reason, and streams of frames."""

import json
import threading
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from enso.errors import DataError, EnsoError

Frame = dict[str, Any]  # what a page is told of one moment
_MOST_CHAINS_AT_ONCE = 4
_FRAME_SECONDS = 0.03  # the chain waits for the eye
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"


class Streams:
    def __init__(self) -> None:
        self._slots = threading.BoundedSemaphore(_MOST_CHAINS_AT_ONCE)

    def send(self, frames: Iterator[Frame]) -> Response:
        """One JSON object a line. When the page hangs up, the chain stops."""

        def paced() -> Iterator[str]:
            for frame in frames:
                yield json.dumps(frame) + "\n"
                time.sleep(_FRAME_SECONDS)

        if not self._slots.acquire(timeout=1):
            abort(429, "Too many chains are running. Stop one, and try again.")
        response = Response(paced(), mimetype="application/x-ndjson")
        response.call_on_close(self._slots.release)
        return response


def guard(app: Flask, hosts: set[str] | None, max_bytes: int, noun: str) -> None:
    app.config["MAX_CONTENT_LENGTH"] = max_bytes

    @app.before_request
    def refuse_other_names() -> None:
        """Another site could point its own name at this machine, and then read the answers."""
        if hosts and urlsplit(f"//{request.host}").hostname not in {host.strip("[]") for host in hosts}:
            abort(403, "This page answers only to its local address.")

    @app.after_request
    def add_policy(response: Response) -> Response:
        response.headers.update({"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"})
        return response

    @app.errorhandler(HTTPException)
    def explain_refusal(error: HTTPException) -> tuple[dict[str, Any], int]:
        too_long = f"The request is larger than {max_bytes // 1024} KiB. Give one {noun}."
        return {"error": too_long if error.code == 413 else error.description}, error.code or 500

    @app.errorhandler(ValidationError)
    def explain_field(error: ValidationError) -> tuple[dict[str, Any], int]:
        problem = error.errors()[0]
        return {"error": f"{' '.join(map(str, problem['loc'])) or 'request'}: {problem['msg']}."}, 400

    @app.errorhandler(EnsoError)
    def explain_input(error: EnsoError) -> tuple[dict[str, Any], int]:
        return {"error": f"Check the {noun}: {error}." if isinstance(error, DataError) else str(error)}, 422
