"""Reading and writing a bundle's folder."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from celltune.bundle.manifest import FORMAT, Manifest, Paging, PredictorCard
from celltune.errors import InputError
from celltune.files import encode_json, read_bytes, read_versioned_json, replace_files

MANIFEST = "manifest.json"
PREDICTOR = "predictor.onnx"
MAX_MANIFEST_BYTES = 1 << 20
MAX_FILE_BYTES = 64 << 20

_REMAKE = "Copy the bundle again, or make it anew with celltune-train fit"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    id: str
    """The start of the manifest's hash, which covers every other file's."""
    manifest: Manifest
    contents: Mapping[str, bytes]


def default_folder() -> Path:
    """Inside the package when installed from a wheel, and in the checkout when editable."""
    here = Path(__file__).parent
    return here / "default" if (here / "default").is_dir() else here.parents[2] / "exported/default"


def read_bundle(folder: Path) -> Bundle:
    path = folder / MANIFEST
    if not path.exists():
        raise InputError(f"{path} is missing. Name a folder that celltune-train fit wrote")
    manifest, raw = read_versioned_json(path, MAX_MANIFEST_BYTES, Manifest, FORMAT, _REMAKE)
    if PREDICTOR not in manifest.files:
        raise InputError(f"{path}: files does not list {PREDICTOR}. {_REMAKE}")
    contents = {}
    for name, sha256 in manifest.files.items():
        contents[name] = read_bytes(folder / name, MAX_FILE_BYTES)
        if _sha256(contents[name]) != sha256:
            raise InputError(f"{folder / name} does not match its hash in {MANIFEST}. {_REMAKE}")
    return Bundle(folder, _sha256(raw)[:12], manifest, contents)


def write_predictor(
    folder: Path, model: bytes, card: PredictorCard, paging: Paging, beside: Mapping[str, bytes]
) -> None:
    """Write a bundle, and with it the files `beside`, which the manifest does not cover."""
    manifest = Manifest(FORMAT, {PREDICTOR: _sha256(model)}, card, paging)
    replace_files(folder, {**beside, PREDICTOR: model, MANIFEST: encode_json(manifest)})


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
