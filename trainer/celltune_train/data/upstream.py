"""Downloading the Simula files from where they are published."""

import hashlib
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from celltune.errors import InputError
from celltune.files import read_bytes, replace_files

URL = (
    "https://raw.githubusercontent.com/theomarzaki/NB-IoT-Performance/"
    "9038c240d6ce614e860a5e82b491e5781e3769e5/Dataset"
)
SHA256 = {
    "connected_share.csv": "426eb601be3a694b3f80e86a8147a04fe36e100086079f74631c2f3bda38e4d4",
    "rai_new_share.csv": "6d82f63c042fd6f624819f064987441aef7c58eb5c59d047cb67d52aeb2995d9",
    "rai_old_share.csv": "13372c85c947873f80aa14231f922e03812c1d81d373d1414a8f02a3d118f689",
    "data_no_tx.csv": "69e66b3153ca3305c04305da4b5dd4c6f0d390f280626ca953edfcaf070d31b8",
    "data_tx.csv": "79aa9fd4b4ad7dffae2c6b60f4b7aaa0dc81fef15bd757bc24f7952e9df742d7",
}
MAX_BYTES = 16 << 20
_TIMEOUT_S = 60


def fetch(folder: Path, base_url: str) -> Iterator[tuple[Path, bool]]:
    """Each file's path, and whether it had to be downloaded. Only verified files are written."""
    if not base_url.startswith(("https://", "http://")):
        raise InputError(f"{base_url!r} is no web address. Give one that starts with https://")
    for name, sha256 in SHA256.items():
        path, url = folder / name, f"{base_url.rstrip('/')}/{name}"
        if is_there := path.exists():
            content = read_bytes(path, MAX_BYTES)
        else:
            try:
                with urlopen(url, timeout=_TIMEOUT_S) as response:
                    content = response.read(MAX_BYTES)
            except (OSError, HTTPException, ValueError) as error:
                raise InputError(
                    f"cannot get {url}: {error}. Check the network and --url"
                ) from error
        if hashlib.sha256(content).hexdigest() != sha256:
            where, remedy = (path, "Move it aside") if is_there else (url, "Nothing was saved")
            raise InputError(f"{where} is not the published file: its SHA-256 differs. {remedy}")
        if not is_there:
            replace_files(folder, {name: content})
        yield path, not is_there
