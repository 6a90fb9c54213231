"""No pad twice. With zeros under them, pads that repeat show in the transcript."""

import sys
from collections import Counter

import numpy as np
import pytest

from gcmpc.kernel import backend
from gcmpc.kernel.randomness import Randomness
from gcmpc.lattice import polynomials
from tests.every_job.stage import as_id, dense_runs, party_name
from tests.jobs import JOBS

pytestmark = pytest.mark.slow

#: A draw of more bytes is shares or masks, and one of fewer may be keys.
KEY_BYTES = 128


def repeats(run):
    """For each run of bytes that one view has twice, the view and the second array's place."""
    found = {}
    for link, arrays in run.views().items():
        runs, sources = dense_runs(arrays)
        order = np.argsort(runs, kind="stable")
        again = order[1:][np.diff(runs[order]) == 0]
        found |= {runs[at]: (*link, int(sources[at])) for at in again}
    return found


def test_no_run_of_bytes_and_no_key_and_tweak_repeat(stage, private_job, monkeypatch):
    stage.inputs(private_job, "zero")
    uses = Counter()

    def counted(function):
        def call(*arguments):
            keys = tuple(each for each in arguments if isinstance(each, bytes | int))
            is_public = sys._getframe(1).f_code is polynomials.uniform.__code__  # a lattice's A
            if any(isinstance(each, bytes) for each in keys) and not is_public:
                uses[party_name(), function.__name__, keys] += 1
            return function(*arguments)

        return call

    for name, function in vars(backend()).copy().items():
        if callable(function) and name.islower() and name[0] != "_":
            monkeypatch.setattr(backend(), name, counted(function))
    assert not set(repeats(stage.play(private_job, "zero")).values())
    # A transfer's two labels share a tweak, and a mask is drawn again in place of being stored.
    assert not {use[:2]: count for use, count in uses.items() if count > 2}


@pytest.mark.parametrize(
    "private_job", [name for name in JOBS if len(JOBS[name].parties) == 2], ids=as_id
)
def test_no_pad_repeats_over_shares_that_are_zero(stage, private_job, monkeypatch):
    """A pad that covers a fresh share would repeat unseen. A dealer has masks, and no pads."""
    stage.inputs(private_job, 0)
    array = Randomness.array

    def zeros(random, *arguments):
        drawn = array(random, *arguments)
        is_noise = "disclosure" in sys._getframe(1).f_globals["__name__"]  # it waits for a one
        return drawn * (drawn.nbytes <= KEY_BYTES or is_noise or type(random) is not Randomness)

    monkeypatch.setattr(Randomness, "array", zeros)
    if found := repeats(stage.play(private_job)):
        # Data that has lost its mask repeats too, but alike under other keys.
        data = repeats(stage.play(private_job, seed=lambda draw: 1))
        assert not {place for run, place in found.items() if run not in data}
