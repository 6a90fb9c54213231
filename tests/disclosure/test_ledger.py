import fcntl
import json
import multiprocessing
import stat
from decimal import Decimal
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import gcmpc
from gcmpc.cli.app import app
from gcmpc.disclosure import ledger as module
from gcmpc.disclosure.ledger import LEDGER_FILE, Account, Ledger
from gcmpc.errors import InputError
from gcmpc.net.keys import Identity
from tests.support import ROOT, make_parties


@pytest.fixture
def account(tmp_path):
    make_parties(tmp_path, ("bank", "shop"))
    return Account(Ledger.of(tmp_path / "bank.key"), "shop")


def test_tenths_add_up_to_the_budget_exactly_and_one_more_is_refused(account, caplog):
    for _ in range(100):
        account.charge(Decimal("0.1"), 1e-7)
    assert "Given to shop so far: epsilon 10 of 10, delta 1e-05" in caplog.text
    with pytest.raises(InputError, match=r"has 0 left(.|\n)*bank.key --peer shop.card --add 0.1$"):
        account.charge(Decimal("0.1"))
    Account(account.ledger, "insurer").charge(Decimal(10))
    assert account.ledger.path.name == "bank.ledger"
    assert stat.S_IMODE(account.ledger.path.stat().st_mode) == 0o600


def test_an_overdrawn_budget_refuses_only_what_takes_epsilon(account):
    account.charge(Decimal(12), overdraw=True)
    account.charge(matched=5)
    with pytest.raises(InputError, match=r"has 0 left(.|\n)* --add 3$"):
        account.check(Decimal(1))


def test_the_command_shows_a_budget_and_adds_to_it(account, tmp_path):
    account.charge(Decimal(3), matched=70, predicted=5)
    options = ["budget", f"--key={tmp_path}/bank.key", f"--peer={tmp_path}/shop.card"]
    (peer,) = json.loads(CliRunner().invoke(app, [*options, "--add=2.5", "--json"]).stdout)["peers"]
    counts = {"delta": 0, "matched": 70, "predicted": 5, "lookups": 0}
    assert peer == {"name": "shop", "spent": 3, "left": 9.5, **counts}
    assert CliRunner().invoke(app, options).stdout.split()[-7:-4] == ["shop", "3", "9.5"]
    for bad in (-1, 0, float("nan"), float("inf")):
        with pytest.raises(InputError, match="--add cannot be"):
            gcmpc.budget(tmp_path / "bank.key", tmp_path / "shop.card", add=bad)


def _spend(account, start, successes):
    start.wait()
    for _ in range(8):
        try:
            account.charge(Decimal(1))
        except InputError:
            continue
        successes.put(1)


def test_jobs_at_once_cannot_overspend(account):
    context = multiprocessing.get_context("fork")
    start, successes = context.Barrier(4), context.SimpleQueue()
    jobs = [context.Process(target=_spend, args=(account, start, successes)) for _ in range(4)]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    successes.put(0)
    assert sum(iter(successes.get, 0)) == account.ledger.read()["shop"].epsilon == 10


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", bytes.upper])
def test_a_damaged_ledger_stops_the_job_and_is_kept(account, damage):
    account.charge(Decimal(1))
    account.ledger.path.write_bytes(data := damage(account.ledger.path.read_bytes()))
    with pytest.raises(InputError, match=r"the ledger cannot be used: .*bank.ledger"):
        account.charge(matched=1)
    assert account.ledger.path.read_bytes() == data


def test_a_ledger_that_cannot_be_written_stops_the_job(tmp_path):
    for path in (tmp_path / "no folder" / "x", tmp_path):
        with pytest.raises(InputError, match=r"ledger cannot be used(.|\n)*--ledger FILE"):
            Account(Ledger.of(None, path), "shop").check(Decimal(1))
    with pytest.raises(InputError, match="the key has no file"):
        Account(Ledger.of(Identity.generate("bank").path), "shop").charge(matched=1)


def test_nobody_waits_for_the_lock_forever(account, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "LOCK_SECONDS", 0.05)
    with open(tmp_path / ".bank.ledger.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(InputError, match="another job has held"):
            account.charge(matched=1)


def test_a_link_to_the_key_brings_no_new_budget(account, tmp_path):
    (tmp_path / "other.key").symlink_to(tmp_path / "bank.key")
    assert Ledger.of(tmp_path / "other.key").path == account.ledger.path


def test_look_ups_count_for_an_hour(account, monkeypatch):
    clock = SimpleNamespace(time=lambda: now, monotonic=lambda: 0)
    monkeypatch.setattr(module, "time", clock)
    now = 6000
    assert account.allow_lookups(3, 5) == (3, 0)
    now = 7200
    assert account.allow_lookups(3, 5) == (2, 2400)
    now = 9599
    assert account.allow_lookups(1, 5) == (0, 1)
    now = 9600
    assert account.allow_lookups(9, 5) == (3, 1200)
    assert account.ledger.read()["shop"].lookups == 8


def test_the_kept_ledger_opens_whole():
    spent = LEDGER_FILE.load(ROOT / "tests/formats/party-1.ledger")["shop"]
    assert (spent.left, spent.matched, spent.predicted, spent.lookups) == (Decimal("7.5"), 70, 5, 3)
