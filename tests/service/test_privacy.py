import threading
from types import SimpleNamespace

import numpy as np
import pytest

from gcmpc.errors import ProtocolError
from gcmpc.mpc import Runtime
from gcmpc.ot import CotReceiver, checked
from gcmpc.service import client, directory
from gcmpc.service.checked import OtStock
from gcmpc.service.directory import Entries, Sealed
from gcmpc.service.served import Reader, Served
from gcmpc.table import as_table
from tests.service.support import KEY, ROWS, cells, converse, trained


def entries():
    models, tables = trained()
    return Entries(Served(models["a"], "b", KEY), as_table(tables["a"]))


def spy(monkeypatch, owner, name):
    """The arguments and the result of each call, by either party."""
    seen, real = [], getattr(owner, name)

    def call(*arguments, **options):
        seen.append((arguments, found := real(*arguments, **options)))
        return found

    monkeypatch.setattr(owner, name, call)
    return seen


def test_a_hit_and_a_miss_have_the_same_lengths():
    def lengths(row, name):
        found, channel = converse(trained(), lambda s: s.ask([row], [name]), 1, explain=True)
        return bool(found.matched[0]), channel.lengths

    hit, other, miss = lengths(3, "c3"), lengths(150, "c150"), lengths(3, "nobody" * 50)
    assert (hit[0], other[0], miss[0]) == (True, True, False)
    assert hit[1] == other[1] == miss[1]


@pytest.mark.slow
def test_the_clients_own_model_takes_its_time_for_a_hit_too(monkeypatch):
    model = trained(holdout=0.3, compare_alone=True)
    seen = spy(monkeypatch, client, "unmatched")

    def script(asking):
        served = Served(model[0]["b"], "b", KEY, proba=True)
        party = client.Client(served, Reader)
        party.peer_rows = ROWS
        answer = party.submit("c3", asking.reader.row(cells(asking.table, 3)), served)
        party._answer(SimpleNamespace(meter=asking.channel.meter), asking.end, party._gather(0))
        return answer.result()

    assert converse(model, script, 1)[0]["matched"]
    assert len(seen) == 1


def test_each_circuit_has_a_delta_of_its_own(monkeypatch):
    seen = spy(monkeypatch, OtStock, "garble")
    converse(trained(), lambda s: [s.ask([3]) for _ in range(2)], 2, proba=False)
    partners = [(stock, found[2]) for (stock, *_), found in seen if not stock.is_client]
    deltas = [partners[0][0].delta, *(delta for _, delta in partners)]
    assert len(np.unique(deltas, axis=0)) == 1 + 2 * 3


def test_the_client_gets_a_pad_only_under_a_fresh_mask(monkeypatch):
    seen = spy(monkeypatch, directory.Pads, "reveal")
    converse(trained(), lambda s: [s.ask([3] * 16) for _ in range(2)], 2)
    clients = [found for _, found in seen if found[0].any()]
    tags, pads = (np.concatenate(parts) for parts in zip(*clients, strict=True))
    assert len(np.unique(tags, axis=0)) == 1
    assert len(np.unique(pads, axis=0)) == 32
    assert np.ptp(np.unpackbits(pads, axis=-1), axis=0).all()


def test_the_client_gets_a_leafs_bit_only_under_a_fresh_mask(monkeypatch):
    seen = spy(monkeypatch, OtStock, "decode")
    converse(trained(), lambda s: s.ask([3] * 32), 1)
    bits = [found for (stock, *_), found in seen if stock.is_client][-1].reshape(-1, 32)
    assert np.ptp(bits, axis=1).all()


def test_the_partner_gets_the_bins_only_under_a_fresh_mask(monkeypatch):
    model = trained()
    seen = spy(monkeypatch, Runtime, "reveal")
    converse(model, lambda s: s.ask([3] * 32), 1)
    (bins,) = (found for (runtime, *_), found in seen if runtime.me == "a" and found is not None)
    assert np.ptp(bins.astype(int), axis=1).all()


def test_a_request_past_the_limit_gets_nothing_that_decodes_its_tag(monkeypatch):
    seen = spy(monkeypatch, OtStock, "decode")
    converse(trained(), lambda s: s.ask([1, 2, 3]), 1, allow=lambda wanted: (1, 9))
    sent = next(colours for (stock, _, colours), _ in seen if not stock.is_client)
    assert sent.shape == (2, 16)  # one tag, and one pad


def test_a_client_that_cheats_in_its_transfers_is_caught_before_any_answer(monkeypatch):
    """Choices that differ between the pieces of Δ would reveal it, and so the table's keys."""
    models, kernel, counted, clients = trained(), checked.backend(), [], []

    class Cheating:
        def __getattr__(self, name):
            return getattr(kernel, name)

        def ot_choose(self, *arguments):
            kernel.ot_choose(*arguments)
            corrections = arguments[-2]
            if threading.current_thread() in clients:
                corrections[0, ::2, 0] ^= 1

    def cheat(asking):
        clients.append(threading.current_thread())
        asking.ask([3])

    monkeypatch.setattr("gcmpc.service.protocol.REFILL", 0)  # so the request begins with transfers
    monkeypatch.setattr(checked, "backend", Cheating)
    with pytest.raises(ProtocolError, match="OT choices are inconsistent"):
        converse(models, cheat, 1, allow=counted.append)
    assert not counted


def test_all_that_the_client_chooses_in_a_request_is_checked(monkeypatch):
    def script(asking):
        client, choose = threading.current_thread(), CotReceiver.choose

        def unchecked(*arguments, **options):
            assert threading.current_thread() is not client
            return choose(*arguments, **options)

        monkeypatch.setattr(CotReceiver, "choose", unchecked)
        return asking.ask([3])

    assert converse(trained(classes=3), script, 1, proba=False, explain=True)[0].matched.all()


def test_without_consent_no_score_is_opened(monkeypatch):
    models = trained()
    seen = spy(monkeypatch, Runtime, "reveal")
    found, _ = converse(models, lambda s: s.ask(range(8)), 1, proba=False)
    assert all(opened is None for (runtime, *_), opened in seen if runtime.me == "b")
    assert found.predictions.fractions is None


@pytest.mark.parametrize("model", [{}, {"open_splits": True}])
def test_a_miss_opens_only_zeros(model):
    def script(asking):
        return asking.ask(range(8), [f"nobody {at}" for at in range(8)])

    found, _ = converse(trained(**model), script, 1, explain=True)
    assert not found.matched.any()
    assert (found.predictions.fractions == 0.5).all()
    assert not np.any(list(found.predictions.reasons.values()))


def test_each_sealing_has_keys_and_an_order_of_its_own():
    plain = entries()
    first, second = Sealed(plain), Sealed(plain)
    assert len(np.unique(np.concatenate([first.keys, second.keys]), axis=0)) == 4
    x, y = first.next_piece(), second.next_piece()
    assert len(np.unique(np.concatenate([x, y]).reshape(-1, 16), axis=0)) == 4 * ROWS
    assert (np.diff(x.view(np.uint64)[:, 0, 0].astype(object)) > 0).all()
    for hidden in x[:, 1], x[:, 0] ^ x[:, 1]:
        assert np.unpackbits(hidden).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.slow
def test_many_classes_open_only_the_differences_of_scores(monkeypatch):
    model = trained(classes=3)
    seen = spy(monkeypatch, Runtime, "reveal")
    converse(model, lambda s: s.ask(range(8)), 1)
    (scores,) = (found for (runtime, *_), found in seen if runtime.me == "b" and found is not None)
    assert not scores[0].any()
    assert scores[1:].any()
