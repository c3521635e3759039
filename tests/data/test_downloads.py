import gzip
import hashlib
import io
import json
import zipfile
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import pytest
from kagglesdk import kaggle_env

from enso.data import mnist
from enso.data.download import download
from enso.errors import DataError
from tests.commands import TINY, figures, train
from tests.samples import kaggle_csv, serving, texts

KEY = "0123456789abcdef0123456789abcdef"
ON_KAGGLE = [*TINY, "data=kaggle", "data.cache_dir=cache", "hydra.run.dir=run"]


class Files(BaseHTTPRequestHandler):
    files: ClassVar = {}
    cuts = 0  # how many answers still break off halfway
    starts: ClassVar = []

    def do_GET(self):
        content = self.files[self.path.rpartition("/")[2]]
        start = int(self.headers.get("Range", "bytes=0-")[6:].rstrip("-"))
        self.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.send_header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
        self.send_header("ETag", '"one"')
        self.end_headers()
        type(self).cuts -= 1
        self.wfile.write(content[start : (start + len(content)) // 2 if self.cuts >= 0 else None])


@pytest.fixture
def kaggle(monkeypatch):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("sudoku.csv", kaggle_csv())

    class Kaggle(Files):
        files: ClassVar = {"sudoku.zip": archive.getvalue()}
        status = 302

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_ours = self.path.endswith("/DownloadDataset") and asked["ownerSlug"] == "rohanrao"
            self.send_response(self.status if is_ours else 404)
            self.send_header("Location", f"{address}/sudoku.zip")
            self.send_header("Content-Length", "0")
            self.end_headers()

    with serving(Kaggle) as address:
        monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.PROD, address)
        monkeypatch.setenv("HOME", str(Path.cwd()))
        monkeypatch.setattr("time.sleep", lambda _: None)
        Path(".env").write_text(f"KAGGLE_USERNAME=someone\nKAGGLE_KEY={KEY}\n")
        yield Kaggle


def test_the_real_kaggle_client_survives_a_cut_connection(kaggle):
    kaggle.cuts = 99
    train(*ON_KAGGLE).failed_with("Kaggle", "data=generated")
    assert not list(Path("cache").rglob("*.csv"))
    kaggle.cuts = 0
    outcome = train(*ON_KAGGLE).succeeded()
    assert Path("cache/kaggle/sudoku.csv").read_text() == kaggle_csv()
    assert KEY not in outcome.out + outcome.err
    assert not any(KEY.encode() in path.read_bytes() for path in Path("run").rglob("*") if path.is_file())


@pytest.mark.parametrize("status", [401, 403, 429])
def test_a_kaggle_refusal_is_explained(kaggle, status):
    kaggle.status = status
    train(*ON_KAGGLE).failed_with(str(status), "KAGGLE_API_TOKEN", "data.path=", "data=generated")
    assert not Path("run/checkpoints").exists()


def test_with_no_credentials_the_ways_out_are_listed(kaggle):
    Path(".env").unlink()
    kaggle.status = 401
    assert len(train(*ON_KAGGLE).failed_with("credentials", "sudoku.csv").err.splitlines()) < 8


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr("enso.data.download.time", SimpleNamespace(sleep=(slept := []).append))
    return slept


@pytest.mark.parametrize(("asked", "expected"), [(None, [1, 2]), ("7", [7, 7]), ("soon", [1, 2]), ("3600", [])])
def test_a_download_pauses_as_long_as_the_server_asks_or_gives_up_at_once(asked, expected, pauses):
    class Busy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(429)
            if asked:
                self.send_header("Retry-After", asked)
            self.end_headers()

    with serving(Busy) as address, pytest.raises(DataError, match="HTTP 429" + ".*60 min" * (asked == "3600")):
        download(f"{address}/big", Path("big"), "")
    assert pauses == expected


def test_a_download_continues_where_it_was_cut(pauses):
    class Cut(Files):
        files: ClassVar = {"big": bytes(range(256)) * 4096}
        starts: ClassVar = []
        cuts = 1

    with serving(Cut) as address:
        assert download(f"{address}/big", Path("big"), "").read_bytes() == Cut.files["big"]
    assert Cut.starts == [0, 2**19]


def test_extreme_is_tested_on_its_own_test_file():
    def table(pairs):
        return (
            "source,question,answer,rating\n" + "".join(f"x,{p.replace('0', '.')},{s},1\n" for p, s in pairs)
        ).encode()

    class Extreme(Files):
        files: ClassVar = {"train.csv": table(texts(40)[3:]), "test.csv": table(texts(3))}

    with serving(Extreme) as address:
        train(*TINY, "data=extreme", f"data.url='{address}'", "data.cache_dir=cache", "hydra.run.dir=run").succeeded()
    assert figures("run")["test/puzzles"] == 3


def test_mnist_is_downloaded_and_checked(mnist_dir, monkeypatch):
    class Mnist(Files):
        files: ClassVar = {path.name: path.read_bytes() for path in mnist_dir.iterdir()}

    with serving(Mnist) as address:
        monkeypatch.setattr(mnist, "MNIST_URL", address)
        with pytest.raises(DataError, match="checksum"):
            mnist.load_handwriting(None, Path("cache"))
        sums = {name[:-3]: hashlib.md5(gzip.decompress(content)).hexdigest() for name, content in Mnist.files.items()}
        monkeypatch.setattr(mnist, "CHECKSUMS", sums)
        assert set(mnist.load_handwriting(None, Path("cache"))) == {"train", "val", "test"}
