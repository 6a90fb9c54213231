import pytest

from gcmpc.errors import InputError
from gcmpc.service import limits
from gcmpc.service.access import Access, read_token
from gcmpc.service.client import Client, RefusedError
from gcmpc.service.served import Reader, Served
from tests.service.support import KEY, trained


def test_the_queue_is_bounded_and_a_lost_peer_empties_it():
    served = Served(trained()[0]["b"], "b", KEY)
    client = Client(served, Reader)
    client.peer_rows = 1
    waiting = [client.submit("c1", None, served) for _ in range(limits.QUEUE)]
    with pytest.raises(RefusedError, match="waiting already"):
        client.submit("c1", None, served)
    client.refuse_all()
    assert {future.exception(0).status for future in waiting} == {503}
    with pytest.raises(RefusedError, match="not connected"):
        client.submit("c1", None, served)


@pytest.mark.parametrize("where", ["0.0.0.0:8000", "[::]:8000", "example.org:8000"])
def test_any_address_but_loopback_needs_a_token(where, monkeypatch):
    monkeypatch.setattr("gcmpc.service.access.bind", lambda address: [])
    with pytest.raises(InputError, match="needs a token"):
        Access(where, None)
    assert Access(where, "x" * 16).token


@pytest.mark.parametrize("text", ["", "short", "two lines of\nsixteen-characters"])
def test_a_bad_token_file_is_refused(text, tmp_path):
    (tmp_path / "token").write_text(text)
    with pytest.raises(InputError, match="does not hold a token"):
        read_token(tmp_path / "token")
