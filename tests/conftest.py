import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gcmpc.errors import Spelling

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The public tables and circuits, which lie beside the checkout and are no part of it."""
    if not (SHARED / "data").is_dir():
        if os.environ.get("CI"):
            pytest.fail("CI needs the public tables and circuits in ../shared")
        pytest.skip("the public tables and circuits in ../shared are absent")
    return SHARED


@pytest.fixture(autouse=True)
def settings_as_flags(monkeypatch):
    """Tests read messages as the command line spells them. `test_settings.py` has Python's."""
    monkeypatch.setattr(Spelling, "as_flags", True)
