"""The HTTP server alone, with a stand-in for the partner."""

import http.client
import socket
import threading
import time
from contextlib import closing

import pytest

from gcmpc.service import limits
from gcmpc.service.access import Access
from gcmpc.service.asker import Asker
from gcmpc.service.models import Served
from gcmpc.service.rows import Reader
from gcmpc.service.upkeep import Connections
from gcmpc.service.web import serve_http
from tests.service.support import KEY, trained
from tests.support import free_port

PATIENCE = 0.3


@pytest.fixture(scope="module")
def server():
    served, done = Served(trained()[0]["b"], "b"), threading.Event()
    asker, port = Asker(served, Reader(served, KEY), None), free_port()
    asker.run, asker.peer_rows = lambda connections: done.wait(), 1
    parts = asker, Connections(None), Access(str(port), "x" * 16), lambda status, seconds: None
    thread = threading.Thread(target=serve_http, args=parts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "HEADER_SECONDS", PATIENCE)
        thread.start()
        yield asker, port
        done.set()
        thread.join()


@pytest.mark.parametrize(
    "sent", [b"", b"POST /pre", b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n"]
)
def test_a_caller_that_stalls_without_the_token_loses_its_connection(server, sent):
    with socket.create_connection(("127.0.0.1", server[1]), timeout=4) as link:
        link.sendall(sent)
        if sent.endswith(b"\n"):
            refusal = http.client.HTTPResponse(link)
            refusal.begin()
            assert refusal.status == 401
            refusal.read()
            link.sendall(b"{")
        assert link.recv(1) == b""


def test_a_request_in_hand_keeps_its_connection(server):
    asker, port = server
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=4)) as link:
        body = b'{"id": 1, "row": {"v": 1, "w": 1}}'
        link.request("POST", "/predict", body, {"Authorization": "Bearer " + "x" * 16})
        time.sleep(2 * PATIENCE)
        [request] = asker._gather(4)
        request.answer.set_result({"matched": False})
        assert link.getresponse().status == 200
