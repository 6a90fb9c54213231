"""A party's public card: its name, its certificate, and perhaps its address."""

import hashlib
import json
import re
import ssl
import threading
import warnings
from dataclasses import dataclass
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from gcmpc import stored
from gcmpc.errors import Failure, InputError, printable
from gcmpc.net.address import Address

CARD_VERSION = 1
MAX_CARD_BYTES = 64 << 10
MAX_NAME_BYTES = 64  # the most that a certificate's common name holds

_BEGIN, _END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
_HEADER = re.compile(r"^gcmpc ([a-z-]{1,40}) ([0-9]{1,6})\b", re.MULTILINE)
_UNREADABLE = (
    ValueError,
    TypeError,
    KeyError,
    InvalidSignature,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    Warning,
)

# Warning filters are the whole process's, so overlapping threads would restore the wrong ones.
_FILTERING = threading.Lock()


def check_name(name: str) -> None:
    fits = name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES
    if not fits or re.search(r"[\s/\\]|^[.-]", name):
        raise InputError(
            f"'{printable(name, 80)}' cannot be a party's name",
            f"Use one word of up to {MAX_NAME_BYTES} bytes, such as alice or st-marys.",
        )


@dataclass(frozen=True)
class Card:
    name: str
    certificate: bytes  # DER
    address: Address | None = None

    @property
    def fingerprint(self) -> str:
        """The first 160 bits of the certificate's SHA-256, in groups that are easy to read out."""
        return hashlib.sha256(self.certificate).digest()[:20].hex(" ", 2)

    def text(self) -> str:
        address = f"address: {self.address}\n" if self.address else ""
        return (
            f"gcmpc card {CARD_VERSION}\nname: {self.name}\n{address}"
            f"fingerprint: {self.fingerprint}\n{ssl.DER_cert_to_PEM_cert(self.certificate)}"
        )

    @classmethod
    def load(cls, path: stored.FilePath) -> Self:
        with stored.reading(path) as file:
            data = file.read(MAX_CARD_BYTES)
        return cls.parse(data.decode(json.detect_encoding(data), "replace"), str(path))

    @classmethod
    def parse(cls, text: str, source: str = "the card") -> Self:
        """Read a card, whatever an e-mail did to its line ends, or put before and after it."""
        lines = (line.replace("\xa0", " ") for line in text[:MAX_CARD_BYTES].splitlines())
        body = _after_header("\n".join(line.strip("> \t") for line in lines), source)
        head, _, rest = body.partition(_BEGIN)
        try:
            pairs = (line.split(":", 1) for line in head.splitlines() if line)
            fields = {key.strip().lower(): value.strip() for key, value in pairs}
            certificate = ssl.PEM_cert_to_DER_cert(_BEGIN + rest[: rest.index(_END)] + _END)
            address = fields.pop("address", None)
            card = cls(_name_in(certificate), certificate)
        except _UNREADABLE:
            raise _damaged(source) from None
        if fields != {"name": card.name, "fingerprint": card.fingerprint}:
            raise _damaged(source)
        try:
            return cls(card.name, certificate, Address.parse(address) if address else None)
        except InputError as error:
            raise InputError(f"{source}: {error.message}", error.hint, kind=Failure.FILE) from None


def _after_header(text: str, source: str) -> str:
    header = _HEADER.search(text)
    if header is None or header[1] != "card":
        actual = f"a {header[1]} file, " if header else ""
        raise InputError(
            f"{source} is {actual}not a card of gcmpc",
            "Give the .card file that the peer's `gcmpc keygen` wrote.",
            kind=Failure.FILE,
        )
    stored.check_version(source, "card", int(header[2]), CARD_VERSION)
    return text[header.end() :]


def _name_in(certificate: bytes) -> str:
    # The parser only warns of some damage.
    with _FILTERING, warnings.catch_warnings(action="error", category=UserWarning):
        parsed = x509.load_der_x509_certificate(certificate)
        if not isinstance(parsed.public_key(), Ed25519PublicKey):
            raise ValueError("keygen makes no other kind of key, and it may be a weak one")
        parsed.verify_directly_issued_by(parsed)
        (name,) = parsed.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    check_name(str(name.value))
    return str(name.value)


def _damaged(source: str) -> InputError:
    return InputError(
        f"{source} is damaged or cut short",
        "Ask its owner to send it again. Only its address may be edited.",
        kind=Failure.FILE,
    )
