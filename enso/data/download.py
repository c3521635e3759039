"""Downloads that continue after a cut, and get their final name only when whole."""

import logging
from http import HTTPStatus
from pathlib import Path

import requests

from enso.errors import DataError
from enso.system.locks import locked
from enso.system.progress import progress_bar

log = logging.getLogger(__name__)
_ATTEMPTS = 3
_TIMEOUT_SECONDS = 30


def _continue_download(url: str, partial: Path, version_file: Path) -> None:
    have = partial.stat().st_size if partial.exists() and version_file.exists() else 0
    headers = {"Accept-Encoding": "identity"}
    if have:  # If-Range makes the server start again if the file has changed
        headers |= {"Range": f"bytes={have}-", "If-Range": version_file.read_text()}
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial.unlink()
        response.raise_for_status()
        continues = response.status_code == HTTPStatus.PARTIAL_CONTENT
        with partial.open("ab" if continues else "wb") as stream, progress_bar() as progress:
            version_file.unlink(missing_ok=True)
            if version := response.headers.get("ETag"):
                version_file.write_text(version)
            task = progress.add_task("Downloading", total=int(response.headers.get("Content-Length", 0)) or None)
            for chunk in response.iter_content(2**16):
                stream.write(chunk)
                progress.advance(task, len(chunk))


def download(url: str, target: Path, advice: str) -> Path:
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    partial, version_file = (target.with_name(f"{target.name}.{suffix}") for suffix in ("download", "etag"))
    with locked(target.with_name(f"{target.name}.lock")):
        if target.exists():
            return target
        log.info("Downloading %s", url)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                _continue_download(url, partial, version_file)
                break
            except requests.RequestException as error:
                if attempt == _ATTEMPTS:
                    reason = (
                        f"HTTP {error.response.status_code}" if error.response is not None else type(error).__name__
                    )
                    raise DataError(f"Could not download {url} ({reason}).\n{advice}") from error
        version_file.unlink(missing_ok=True)
        partial.replace(target)
    return target
