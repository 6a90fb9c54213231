"""Who may call the asker: anyone with its token, or without one, programs on this machine."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path

from gcmpc.errors import Failure, InputError
from gcmpc.net.address import Address, bind
from gcmpc.service.asker import RefusedError
from gcmpc.stored import reading

_TOKEN = re.compile(r"[!-~]{16,1024}")


def read_token(path: Path) -> str:
    with reading(path) as file:
        token = file.read(4096).decode("utf-8-sig", "replace").strip()
    if not _TOKEN.fullmatch(token):
        raise InputError(
            f"{path} does not hold a token: one line of 16 to 1,024 ASCII characters, no spaces",
            "Make one with `openssl rand -hex 32`.",
            kind=Failure.FILE,
        )
    return token


class Access:
    """It listens from the start, so that a port in use is found before the table is read."""

    def __init__(self, where: str, token: str | None) -> None:
        self.address = Address.parse(f"127.0.0.1:{where}" if where.isdecimal() else where)
        self.token = token
        if token is None and not _is_loopback(self.address.host):
            raise InputError(
                f"other machines may reach {self.address}, so it needs a token",
                f"Give ⟦token_file FILE⟧, or listen at 127.0.0.1:{self.address.port}.",
            )
        try:
            self.sockets = bind(self.address)
        except InputError as error:
            raise InputError(error.message, "Give ⟦http⟧ a free port of this machine.") from None
        for sock in self.sockets:  # connections inherit it, and asyncio would not set it on these
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def check(self, headers: Mapping[str, str]) -> None:
        if self.token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(), self.token.encode())
            if not is_right or scheme.lower() != "bearer":
                hint = "Send the header `Authorization: Bearer TOKEN`."
                raise RefusedError(HTTPStatus.UNAUTHORIZED, "the token is missing or wrong", hint)
            return
        # A page in a browser on this machine can call loopback, also under a name of its own.
        host = re.sub(r":\d*$", "", headers.get("host", "localhost")).strip("[]")
        if "origin" in headers or not _is_loopback(host):
            message = "without a token, only programs that call localhost are answered"
            raise RefusedError(HTTPStatus.FORBIDDEN, message, "Start the service with a token.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
