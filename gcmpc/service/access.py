"""Who may call the client: anyone with its token, or without one, programs on this machine."""

import hmac
import ipaddress
import re
import socket
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from gcmpc.errors import InputError, bad_file
from gcmpc.net.address import Address, bind
from gcmpc.service.client import RefusedError
from gcmpc.stored import reading

if TYPE_CHECKING:
    from starlette.requests import Request

_TOKEN = re.compile(r"[!-~]{16,1024}")
#: Headers that proxies add, and that browsers send for a web page.
_PROXY = re.compile(
    r"via|(x-)?forwarded.*|.*-ip|cdn-loop|max-forwards|(cf|proxy|x-envoy|x-original|x-proxy)-.*"
)
_PAGE = "origin", "referer"


def inherited(where: str | None) -> socket.socket | None:
    """The listening socket that `fd://N` names, which the parent process has bound."""
    if not (found := re.fullmatch(r"fd://([0-9]{1,9})", where or "")):
        return None
    with suppress(OSError):
        sock = socket.socket(fileno=int(found[1]))
        if sock.type == socket.SOCK_STREAM and sock.family in (socket.AF_INET, socket.AF_INET6):
            sock.listen()
            return sock
    raise InputError(f"{where} is no TCP socket", "Give HOST:PORT, or hand over a bound socket.")


def read_token(path: Path) -> str:
    with reading(path) as file:
        token = file.read(4096).decode("utf-8-sig", "replace").strip()
    if not _TOKEN.fullmatch(token):
        raise bad_file(
            f"{path} does not hold a token: one line of 16 to 1,024 ASCII characters, no spaces",
            "Make one with `openssl rand -hex 32`.",
        )
    return token


class Access:
    """It listens from the start, so that a port in use is found before the table is read."""

    def __init__(self, where: str, token: str | None) -> None:
        if sock := inherited(where):
            self.address = Address(*sock.getsockname()[:2])
        else:
            self.address = Address.parse(f"127.0.0.1:{where}" if where.isdecimal() else where)
        self.token = token
        if token is None and not _is_loopback(self.address.host):
            raise InputError(
                f"other machines may reach {self.address}, so it needs a token",
                f"Give ⟦token_file FILE⟧, or listen at 127.0.0.1:{self.address.port}.",
            )
        try:
            self.sockets = [sock] if sock else bind(self.address)
        except InputError as error:
            raise InputError(error.message, "Give ⟦http⟧ a free port of this machine.") from None
        for sock in self.sockets:  # connections inherit it, and asyncio would not set it on these
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def check(self, request: "Request") -> None:
        headers = request.headers
        if self.token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(), self.token.encode())
            if not is_right or scheme.lower() != "bearer":
                hint = "Send the header `Authorization: Bearer TOKEN`."
                raise RefusedError(HTTPStatus.UNAUTHORIZED, "the token is missing or wrong", hint)
        elif sign := _sign_of_a_stranger(request):
            raise RefusedError(
                HTTPStatus.FORBIDDEN,
                f"this request {sign}. Answers tell of the partner's customers, so without a "
                "token only programs on this machine get them",
                "Start the service with --token-file FILE, and send that token.",
            )


def _sign_of_a_stranger(request: "Request") -> str | None:
    headers = request.headers
    if any(map(_PROXY.fullmatch, headers)):
        return "came through a proxy"
    if request.scope["http_version"] == "1.0":
        return "is in HTTP/1.0, as from a proxy"  # nginx adds no header unless told to
    if any(name in headers for name in _PAGE) or headers.get("sec-fetch-site", "none") != "none":
        return "came from a web page"
    # A web page can have a name of its own resolve to loopback.
    if not _is_loopback(re.sub(r":\d*$", "", headers.get("host", "")).strip("[]")):
        return "names another host than localhost"
    return None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
