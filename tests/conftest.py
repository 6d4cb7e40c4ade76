import os

import pytest
from click.testing import CliRunner
from hypothesis import settings

from celltune import Predictor
from celltune.cli import main
from support import DATA, MOSQUITTO, Mosquitto

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_state_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "user-state"))


@pytest.fixture(scope="session")
def needs():
    """Skip for want of a program, except in CI, which must have them all."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture(scope="session")
def real_data():
    if not DATA.is_dir():
        pytest.skip(f"the real data is not in {DATA}; set CELLTUNE_DATA")
    return DATA


@pytest.fixture(scope="session")
def predictor():
    return Predictor.load()


@pytest.fixture
def mosquitto(needs, tmp_path):
    """Makes a broker that is not yet started."""
    needs(MOSQUITTO, "mosquitto")
    return lambda *settings: Mosquitto(tmp_path, *settings)


@pytest.fixture
def broker(mosquitto):
    with mosquitto() as running:
        yield running


@pytest.fixture
def celltune():
    """The command, in this process. Any exception but a clean exit fails the test."""
    return lambda *arguments: CliRunner().invoke(
        main, list(map(str, arguments)), catch_exceptions=False
    )
