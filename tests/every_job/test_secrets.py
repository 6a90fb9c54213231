"""Where secrets come from. A secret that the peer can compute still looks random.

So each party in turn is the curious one, and all that it knows is held fixed: its own randomness,
every draw that reaches it in the clear, and the public coins. What hides data must still vary.
Among three owners, all parties but one are curious together.
"""

import sys
from collections import defaultdict

import numpy as np
import pytest

from gcmpc.kernel.randomness import Prg, PublicCoins
from tests.every_job.stage import dense_runs, parties_of, party_name
from tests.jobs import JOBS

pytestmark = pytest.mark.slow

SHARES_OF_ZERO = "ShareProtocol.reseed"


@pytest.fixture
def streams(monkeypatch):
    """Holds the public coins fixed. Lists who uses each generator's seed, and whether jointly."""
    uses, start, toss = defaultdict(set), Prg.__init__, PublicCoins.__init__

    def started(generator, seed):
        start(generator, seed)
        # Shares of zero hide nothing from the party that they are made with.
        is_joint = sys._getframe(1).f_code.co_qualname.startswith(("PublicCoins.", SHARES_OF_ZERO))
        uses[bytes(seed)].add((party_name(), is_joint))

    monkeypatch.setattr(Prg, "__init__", started)
    monkeypatch.setattr(PublicCoins, "__init__", lambda coins, seed: toss(coins, bytes(16)))
    return uses


def test_what_hides_data_varies_while_all_that_a_party_knows_is_fixed(stage, private_job, streams):
    stage.inputs(job := private_job, 0)
    streams.clear()
    first, names = stage.play(job), parties_of(job)
    known_to_all = dict(streams)
    for party in names:
        streams.clear()
        curious = {name for name in names if (name == party) != JOBS[job].is_pooled}
        links = [(s, r) for s, r in first.sent if s not in curious and r in curious]
        heard = [entry.data for link in links for entry in first.sent[link]]
        short = b"".join(data for data in heard if len(data) < 4096)
        clear = {key: own for key, own in first.draws.items() if len(own) >= 16 and own in short}
        second = stage.play(
            job, seed=lambda key, c=curious, k=clear: int(key[0] not in c and key not in k)
        )
        known_to_all = {seed: uses for seed, uses in known_to_all.items() if seed in streams}
        for link in links:
            arrays = first.masked(*link)
            same = unchanged(arrays, second.masked(*link), clear.values())
            if JOBS[job].is_pooled:
                same = {at for at in same if arrays[at] not in first.opened}
            assert not same, f"{curious} can compute the arrays {sorted(same)} of {link}"
    # Coins that all know serve only for choices that the parties make alike.
    for uses in known_to_all.values():
        assert len(uses) > 1, f"one party alone draws from a seed that all know: {uses}"
        assert all(is_joint for _, is_joint in uses), "a secret generator has a public seed"


def unchanged(before, after, coins):
    """The arrays that stay, whole or in a run of bytes. One word may be a revealed result."""
    runs, sources = dense_runs(before)
    same = set(sources[np.isin(runs, dense_runs(after)[0])].tolist())
    same |= {
        at for at, data in enumerate(before) if len(data) - data.count(0) > 8 and data in after
    }
    public = {at for at, data in enumerate(before) if data in coins}
    commitments = {at - 1 for at in public if len(before[at - 1]) == 32}
    return same - public - commitments
