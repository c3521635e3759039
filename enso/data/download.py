"""Downloads from a web server or from Kaggle. A file gets its final name only when it is whole."""

import contextlib
import io
import logging
import shutil
import sys
import time
import zipfile
from http import HTTPStatus
from pathlib import Path

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from enso.errors import DataError
from enso.system.machine import progress_bar
from enso.system.writing import atomic_writer, locked, remove_partial_files
from enso.wording import describe_duration

log = logging.getLogger(__name__)
_ATTEMPTS = 3
_TIMEOUT_SECONDS, _LONGEST_PAUSE = 30, 120
DATASET, FILE_NAME = "rohanrao/sudoku", "sudoku.csv"
_REFUSALS = {
    401: "Kaggle rejected the credentials (401)",
    403: "Kaggle refused access to the data set (403)",
    429: "Kaggle is limiting requests (429), so try again later",
}
_KAGGLE_ADVICE = f"""You can:
  - give credentials: KAGGLE_API_TOKEN, or KAGGLE_USERNAME with KAGGLE_KEY (in the environment or .env), or kaggle.json
  - point at a downloaded file: data.path=/path/to/{FILE_NAME}
  - train on generated puzzles, with no account: data=generated"""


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


def _pause_after(error: requests.RequestException, attempt: int) -> float:
    """The seconds to wait: twice as long each time, or as long as the server asks."""
    asked = "" if error.response is None else error.response.headers.get("Retry-After", "")
    with contextlib.suppress(InvalidHeader):
        return max(Retry().parse_retry_after(asked), 1)
    return 2.0 ** (attempt - 1)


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
                reason = f"HTTP {error.response.status_code}" if error.response is not None else type(error).__name__
                if (pause := _pause_after(error, attempt)) > _LONGEST_PAUSE:
                    reason += f", and the server asks for a pause of {describe_duration(pause)}"
                if attempt == _ATTEMPTS or pause > _LONGEST_PAUSE:
                    raise DataError(f"Could not download {url} ({reason}).\n{advice}") from error
                log.info("The download failed (%s). Trying again in %s", reason, describe_duration(pause))
                time.sleep(pause)
        version_file.unlink(missing_ok=True)
        partial.replace(target)
    return target


def _fetch(folder: Path) -> None:
    # The client prints its help, and may call out, as soon as it is imported.
    with contextlib.redirect_stdout(io.StringIO()):
        from kaggle.api.kaggle_api_extended import KaggleApi

        api = KaggleApi()
        api.authenticate()
    log.info("Downloading %s from Kaggle", DATASET)
    with contextlib.redirect_stdout(sys.stderr):
        api.dataset_download_files(DATASET, path=str(folder), force=True, quiet=not sys.stderr.isatty())


def _reason(error: BaseException) -> str:
    """Never the error's own text, which can hold a signed address."""
    if isinstance(error, SystemExit):
        return "No valid Kaggle credentials were found"
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return _REFUSALS.get(error.response.status_code, f"Kaggle answered with HTTP {error.response.status_code}")
    if isinstance(error, zipfile.BadZipFile | KeyError | StopIteration):
        return f"The download does not hold a sound {FILE_NAME}"
    if isinstance(error, OSError) and error.strerror:
        return f"The download could not be saved: {error.strerror}"
    return f"Kaggle could not be reached, or the connection broke ({type(error).__name__})"


def download_kaggle(cache: Path) -> Path:
    target = cache / "kaggle" / FILE_NAME
    if target.exists():
        return target
    # The client writes straight to the final name and checks only the size, so it gets a folder apart.
    staging = target.with_name("download")
    target.parent.mkdir(parents=True, exist_ok=True)
    with locked(target.with_name("lock")):
        if target.exists():
            return target
        remove_partial_files(target.parent)
        shutil.rmtree(staging, ignore_errors=True)
        try:
            _fetch(staging)
            with (
                zipfile.ZipFile(next(staging.glob("*.zip"))) as archive,
                archive.open(FILE_NAME) as member,
                atomic_writer(target) as stream,
            ):
                shutil.copyfileobj(member, stream)  # checks the CRC
        except (Exception, SystemExit) as error:
            raise DataError(f"{_reason(error)}. {_KAGGLE_ADVICE}") from None
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return target
