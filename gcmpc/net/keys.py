"""A party's secret key, and the card that it hands to its peers."""

import hashlib
import os
import re
import shlex
import ssl
import stat
import threading
import warnings
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

import msgspec
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding

from gcmpc import stored
from gcmpc.errors import InputError, bad_file, printable, quoted
from gcmpc.net.address import Address
from gcmpc.progress import notices

CARD_VERSION = 1
MAX_CARD_BYTES = 64 << 10
MAX_NAME_BYTES = 64  # the most that a certificate's common name holds

_BACKDATED = timedelta(days=1)  # for a peer whose clock is behind
_NO_EXPIRY = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
_BEGIN, _END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
_HEADER = re.compile(r"^gcmpc ([a-z-]{1,40}) ([0-9]{1,6})\b", re.MULTILINE)
_BAD_CERTIFICATE = InvalidSignature, UnsupportedAlgorithm, x509.InvalidVersion, Warning

# Warning filters are the whole process's, so overlapping threads would restore the wrong ones.
_FILTERING = threading.Lock()


def check_name(name: str) -> None:
    fits = name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES
    if not fits or re.search(r"[\s/\\]|^[.-]", name):
        hint = f"Use one word of up to {MAX_NAME_BYTES} bytes, such as alice or st-marys."
        raise InputError(f"{quoted(name, 80)} cannot be a party's name", hint)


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
            return cls.parse(stored.decoded(file.read(MAX_CARD_BYTES)), str(path))

    @classmethod
    def parse(cls, text: str, source: str = "the card") -> Self:
        """Read a card, whatever an e-mail did to its line ends, or put before and after it."""
        lines = (line.replace("\xa0", " ") for line in text[:MAX_CARD_BYTES].splitlines())
        text = "\n".join(line.strip("> \t") for line in lines)
        header = _HEADER.search(text)
        if header is None or header[1] != "card":
            actual = f"a {header[1]} file, " if header else ""
            hint = "Give the .card file that the peer's `gcmpc keygen` wrote."
            raise bad_file(f"{source} is {actual}not a card of gcmpc", hint)
        stored.check_version(source, "card", int(header[2]), CARD_VERSION)
        head, _, rest = text[header.end() :].partition(_BEGIN)
        try:
            pairs = (line.split(":", 1) for line in head.splitlines() if line)
            fields = {key.strip().lower(): value.strip() for key, value in pairs}
            certificate = ssl.PEM_cert_to_DER_cert(_BEGIN + rest[: rest.index(_END)] + _END)
            address = fields.pop("address", None)
            card = cls(_name_in(certificate), certificate)
            if fields != {"name": card.name, "fingerprint": card.fingerprint}:
                raise ValueError("the text is not that of the certificate")
        except (ValueError, TypeError, KeyError, *_BAD_CERTIFICATE):
            hint = "Ask its owner to send it again. Only its address may be edited."
            raise stored.damaged(source, hint) from None
        try:
            return cls(card.name, certificate, Address.parse(address) if address else None)
        except InputError as error:
            raise bad_file(f"{source}: {error.message}", error.hint) from None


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


class _KeyFile(msgspec.Struct):
    card: str
    secret: bytes


_KEY = stored.Format("key", 1, _KeyFile)


@dataclass(frozen=True)
class Identity:
    card: Card
    secret: bytes = field(repr=False)  # an Ed25519 private key
    #: The file that it came from, beside which its ledger stands.
    path: Path | None = field(default=None, compare=False)

    @classmethod
    def generate(cls, name: str, address: Address | str | None = None) -> Self:
        check_name(name)
        if isinstance(address, str):
            address = Address.parse(address)
        key = Ed25519PrivateKey.generate()
        return cls(Card(name, _certificate(name, key), address), key.private_bytes_raw())

    @classmethod
    def load(cls, path: stored.FilePath) -> Self:
        body = _KEY.load(path)
        card = Card.parse(body.card, str(path))
        identity = cls(card, body.secret, Path(path))
        public = x509.load_der_x509_certificate(card.certificate).public_key()
        if len(body.secret) != 32 or identity.key.public_key() != public:
            raise stored.damaged(path)
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_mode & (stat.S_IRGRP | stat.S_IROTH):
            notices.warning(
                f"Other users can read the key {printable(path)}, and so pose as {card.name}. "
                f"Run: chmod 600 {printable(shlex.quote(os.fspath(path)))}"
            )
        return identity

    def save(self, stem: stored.FilePath, *, replace: bool = False) -> tuple[Path, Path]:
        """Write STEM.key and STEM.card, and return their paths."""
        key_path, card_path = Path(f"{stem}.key"), Path(f"{stem}.card")
        stored.check_writable(key_path, replace=replace)
        with stored.writing(card_path, secret=False, replace=replace) as file:
            file.write(self.card.text().encode())
            file.flush()  # a full disk shows before the key is in place
            _KEY.save(key_path, _KeyFile(self.card.text(), self.secret), replace=replace)
        return key_path, card_path

    @property
    def key(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self.secret)


def _certificate(name: str, key: Ed25519PrivateKey) -> bytes:
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - _BACKDATED)
        .not_valid_after(_NO_EXPIRY)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, algorithm=None)
        .public_bytes(Encoding.DER)
    )
