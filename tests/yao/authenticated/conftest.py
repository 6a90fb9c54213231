import pytest

from tests.yao.authenticated import cheater


@pytest.fixture(autouse=True)
def cheaters_skip_their_checks(monkeypatch):
    cheater.prepare(monkeypatch)
