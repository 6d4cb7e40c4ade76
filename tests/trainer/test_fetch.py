import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from click.testing import CliRunner

from celltune_train.cli import main
from celltune_train.data import upstream

FILES = {"a.csv": b"first", "b.csv": b"second"}


@pytest.fixture
def mirror(tmp_path):
    folder = tmp_path / "mirror"
    folder.mkdir()
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def fetch(mirror, tmp_path, monkeypatch):
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    monkeypatch.setattr(upstream, "SHA256", hashes)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        flags = ["--out", str(tmp_path / "out"), "--url", f"http://127.0.0.1:{server.server_port}"]
        yield lambda: CliRunner().invoke(main, ["fetch", *flags], catch_exceptions=False)
        server.shutdown()


def saved(tmp_path):
    return {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}


def test_files_are_downloaded_once(fetch, mirror, tmp_path):
    assert fetch().exit_code == 0
    (mirror / "a.csv").unlink()
    assert fetch().stdout.count("already here") == 2
    assert saved(tmp_path) == FILES


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_text("other"), "SHA-256 differs"),
        (lambda path: path.unlink(), "404"),
    ],
)
def test_a_wrong_or_missing_file_is_not_saved(fetch, mirror, tmp_path, damage, message):
    damage(mirror / "b.csv")
    result = fetch()
    assert result.exit_code == 1
    assert message in result.stderr
    assert saved(tmp_path) == {"a.csv": b"first"}


def test_a_users_own_file_is_not_overwritten(fetch, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a.csv").write_text("mine")
    assert "Move it aside" in fetch().stderr
    assert saved(tmp_path) == {"a.csv": b"mine"}
