"""Each way of installing gives a working command, with nothing of the trainer's."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from support import ROOT

WHEELS = Path(sys.prefix) / "wheels"


@pytest.fixture
def checkout(needs, tmp_path):
    """A repository of the working tree, so that uncommitted changes are tested too."""
    needs(WHEELS.is_dir(), "the wheels that `make test` fetches")
    needs(shutil.which("git"), "git")
    copy = tmp_path / "checkout"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        subprocess.run(["git", *step], cwd=copy, check=True, capture_output=True)
    return copy


@pytest.mark.parametrize("way", ["wheel", "editable", "git"])
def test_advise_runs_from_elsewhere(checkout, tmp_path, way):
    venv.create(tmp_path / "env")
    programs = tmp_path / "env/bin"

    def pip(verb, *arguments):
        command = [sys.executable, "-m", "pip", "--python", programs / "python", verb]
        subprocess.run([*command, "-q", "--no-index", "-f", WHEELS, *arguments], check=True)

    def run(*command):
        return subprocess.run([programs / command[0], *command[1:]], cwd="/", capture_output=True)

    if way == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, checkout)
    what = {
        "wheel": list(tmp_path.glob("*.whl")),
        "editable": ["--editable", checkout],
        "git": [f"git+{checkout.as_uri()}"],
    }
    pip("install", "--no-compile", *what[way])
    if way != "editable":
        shutil.rmtree(checkout)

    advice = run("celltune", "advise", "--module", "BC95-G", "--json")
    assert json.loads(advice.stdout)["settings"]["tau_s"] == 4200
    for heavy in ("torch", "sklearn", "pandas"):
        assert b"ModuleNotFoundError" in run("python", "-c", f"import {heavy}").stderr
    trainer = run("celltune-train", "fit", __file__, "--out", tmp_path / "bundle")
    assert trainer.returncode == 1
    assert b'pip install ".[train]"' in trainer.stderr
