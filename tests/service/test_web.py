"""The HTTP server alone, with a stand-in for the partner."""

import http.client
import socket
import time
from contextlib import closing, contextmanager

import pytest

from gcmpc.service import limits
from gcmpc.service.access import Access
from gcmpc.service.client import Client
from gcmpc.service.served import Reader, Served
from gcmpc.service.web import serving_http
from tests.service.support import KEY, trained

PATIENCE = 0.3


@contextmanager
def started(token):
    served, sock = Served(trained()[0]["b"], "b", KEY), socket.create_server(("127.0.0.1", 0))
    client, port = Client(served, Reader), sock.getsockname()[1]
    client.peer_rows, access = 1, Access(f"fd://{sock.detach()}", token)
    with serving_http(client, access, lambda status, seconds: None):
        yield client, port


@pytest.fixture(scope="module")
def server():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "HEADER_SECONDS", PATIENCE)
        with started("x" * 16) as both:
            yield both


def test_without_a_token_only_programs_on_this_machine_are_answered():
    def status(path, *headers, version="1.1", host="localhost:8000"):
        lines = [f"{path} HTTP/{version}", f"Host: {host}", *headers, "", ""]
        with socket.create_connection(("127.0.0.1", port), timeout=20) as link:
            link.sendall("\r\n".join(lines).encode())
            return int(link.recv(12).split()[1])

    signs = ["Forwarded: for=x", "X-Forwarded-For: x", "X-Forwarded-Proto: https", "Via: 1.1 x"]
    signs += ["X-Real-IP: x", "CF-Connecting-IP: x", "X-Envoy-Internal: true", "Origin: null"]
    signs += ["Referer: http://example.org/", "Sec-Fetch-Site: cross-site"]
    with started(None) as (_, port):
        for path in "POST /predict", "GET /health", "GET /metrics", "GET /openapi.json":
            assert {status(path, sign) for sign in signs} == {403}
            assert status(path, version="1.0") == status(path, host="example.org") == 403
            assert status(path, "Sec-Fetch-Mode: cors", host="[::1]") in (200, 422)


@pytest.mark.slow
def test_an_idle_connection_is_kept_beyond_the_servers_own_default(monkeypatch):
    monkeypatch.setattr(limits, "HEADER_SECONDS", 10)
    with started(None) as (_, port), closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
        for pause in 6, 0:
            link.request("GET", "/health")
            assert link.getresponse().read() == b'{"ready":true}'
            time.sleep(pause)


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
    client, port = server
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=4)) as link:
        body = b'{"id": 1, "row": {"v": 1, "w": 1}}'
        link.request("POST", "/predict", body, {"Authorization": "Bearer " + "x" * 16})
        time.sleep(2 * PATIENCE)
        [request] = client._gather(4)
        request.answer.set_result({"matched": False})
        assert link.getresponse().status == 200
