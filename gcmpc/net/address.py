"""HOST:PORT, with a host name, an IPv4 address, or an IPv6 address in brackets."""

import errno
import ipaddress
import re
import socket
from typing import NamedTuple, Self

from gcmpc.errors import InputError, quoted

_FORM = re.compile(r"(?:\[(?P<v6>[\w:.%-]+)\]|(?P<host>[\w.-]{1,253})):(?P<port>[0-9]{1,5})")
_BACKLOG = 1024


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            if not (parts := _FORM.fullmatch(text.strip())) or not 0 < int(parts["port"]) < 65536:
                raise ValueError
            if parts["v6"]:
                ipaddress.IPv6Address(parts["v6"])
            (parts["v6"] or parts["host"]).encode("idna")  # as `socket` will
        except ValueError:
            raise InputError(
                f"{quoted(text, 80)} is not an address",
                "Write HOST:PORT with a port from 1 to 65535, "
                "such as example.org:7701, 192.0.2.1:7701 or [2001:db8::1]:7701.",
            ) from None
        return cls(parts["v6"] or parts["host"], int(parts["port"]))

    @classmethod
    def of(cls, sock: socket.socket) -> Self:
        return cls(*sock.getsockname()[:2])

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def bind(address: Address) -> list[socket.socket]:
    """Listen at `address` alone: at each of this machine's addresses that its host stands for."""
    sockets: list[socket.socket] = []
    try:
        found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
        for family, where in dict.fromkeys((entry[0], entry[4]) for entry in found):
            try:
                sockets.append(socket.create_server(where, family=family, backlog=_BACKLOG))
            except OSError as error:
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    raise
        if not sockets:
            raise OSError(errno.EADDRNOTAVAIL, "")
    except OSError as error:
        for sock in sockets:
            sock.close()
        behind_nat = "Behind a NAT, give this machine's own address with ⟦listen HOST:PORT⟧."
        problem, hint = {
            errno.EADDRINUSE: ("the port is in use", "Stop the program that holds it."),
            errno.EADDRNOTAVAIL: ("it is not an address of this machine", behind_nat),
            errno.EACCES: ("permission denied", "Choose a port above 1023."),
        }.get(error.errno or 0, (error.strerror, f"Check the host's name. {behind_nat}"))
        raise InputError(f"cannot listen at {address}: {problem}", hint) from None
    return sockets
