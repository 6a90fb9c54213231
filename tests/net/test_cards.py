import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gcmpc.errors import InputError
from gcmpc.net.address import Address
from gcmpc.net.keys import Card, Identity
from tests.support import mutations

FORMATS = Path(__file__).parents[1] / "formats"
IDENTITY = Identity.generate("zoë", "[2001:db8::1]:7701")
TEXT = IDENTITY.card.text()


def test_files_of_version_1_still_open():
    card = Card.load(FORMATS / "party-1.card")
    assert (card.name, card.address) == ("alice", ("alice.example", 7701))
    assert card.fingerprint == "383b 7ee2 1c04 8883 871e f902 433e 33ef 3855 dcf8"
    assert Identity.load(FORMATS / "party-1.test-key").card == card


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        TEXT.encode() + "Grüße\n".encode("cp1252"),
        TEXT.replace("\n", "  \n\n").encode(),
        TEXT.replace(" ", "\xa0").encode(),
        TEXT.rstrip().encode(),
        TEXT.replace("name:", "Name :").encode(),
        "".join(f"> {line}\n" for line in TEXT.splitlines()).encode(),
        f"Dear Bob,\nhere it is:\n\n{TEXT}\nRegards: Zoë\n".encode(),
    ],
    ids=range(13),
)
def test_a_card_survives_email_and_editors(tmp_path, saved):
    (tmp_path / "card").write_bytes(saved)
    assert Card.load(tmp_path / "card") == IDENTITY.card


def test_the_address_alone_may_be_edited():
    moved = Card.parse(TEXT.replace("[2001:db8::1]:7701", "example.org:80"))
    assert (moved.address, moved.fingerprint) == (("example.org", 80), IDENTITY.card.fingerprint)
    for old, new in [("zoë", "eve"), (IDENTITY.card.fingerprint, "0"), ("address", "adress")]:
        with pytest.raises(InputError, match="damaged"):
            Card.parse(TEXT.replace(old, new))


def test_a_wrong_kind_of_file_is_named(tmp_path):
    key, card = IDENTITY.save(tmp_path / "zoë")
    with pytest.raises(InputError, match="is a key file, not a card"):
        Card.load(key)
    with pytest.raises(InputError, match="is a card file, not a key file"):
        Identity.load(card)
    with pytest.raises(InputError, match="version 2"):
        Card.parse(TEXT.replace("card 1", "card 2"))


def test_damage_is_refused_or_changes_neither_name_nor_certificate(tmp_path):
    key, card = IDENTITY.save(tmp_path / "zoë")
    for path, load in ((card, Card.load), (key, lambda path: Identity.load(path).card)):
        refused = 0
        for damaged in mutations(path.read_bytes(), random.Random(2), 500):
            path.write_bytes(damaged)
            try:
                found = load(path)
            except InputError:
                refused += 1
            else:
                assert (found.name, found.certificate) == ("zoë", IDENTITY.card.certificate)
        assert refused > 400


def test_damaged_certificates_with_a_fitting_fingerprint_are_refused():
    for damaged in mutations(IDENTITY.card.certificate, random.Random(3), 1000):
        if damaged != IDENTITY.card.certificate:
            with pytest.raises(InputError):
                Card.parse(Card("zoë", damaged).text())


def test_a_certificate_with_a_weaker_kind_of_key_is_refused():
    key = ec.generate_private_key(ec.SECP224R1())
    model = x509.load_der_x509_certificate(IDENTITY.card.certificate)
    dates = model.not_valid_before_utc, model.not_valid_after_utc
    builder = x509.CertificateBuilder(model.issuer, model.subject, key.public_key(), 1, *dates)
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)
    with pytest.raises(InputError, match="damaged"):
        Card.parse(Card("zoë", certificate).text())


def test_the_certificate_is_no_authority_and_is_backdated():
    certificate = x509.load_der_x509_certificate(IDENTITY.card.certificate)
    assert certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca is False
    age = datetime.now(UTC) - certificate.not_valid_before_utc
    assert timedelta(hours=1) < age < timedelta(days=2)


def test_keys_are_fresh_and_never_shown():
    assert Identity.generate("zoë").secret != IDENTITY.secret
    assert repr(IDENTITY.secret) not in repr(IDENTITY)


@pytest.mark.parametrize("name", ["", "a b", "a/b", "-a", "..", "a\x1b[2J", "é" * 33, "\udcff"])
def test_bad_names_are_refused(name):
    with pytest.raises(InputError, match="name"):
        Identity.generate(name)


@pytest.mark.parametrize("text", ["a.example:1", "10.0.0.1:65535", "[::1]:7701", "[fe80::1%e0]:2"])
def test_addresses_read_back(text):
    assert str(Address.parse(text)) == text


@pytest.mark.parametrize(
    "text",
    ["host", ":1", "h:0", "h:65536", "::1:80", "[1]:80", "a..b:80", "[::%..]:1", "//h:80", "h:٣"],
)
def test_bad_addresses_are_refused(text):
    with pytest.raises(InputError, match="not an address"):
        Address.parse(text)


def test_cards_read_in_threads_leave_the_warning_filters_alone():
    text, before = Identity.generate("alice").card.text(), list(warnings.filters)
    with ThreadPoolExecutor(4) as threads:
        for _ in range(100):
            list(threads.map(lambda _: Card.parse(text, "a card"), range(8)))
            assert warnings.filters == before
