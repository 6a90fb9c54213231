import threading
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from gcmpc.errors import ProtocolError
from gcmpc.forest.splits import BinSplit
from gcmpc.kernel import backends
from gcmpc.mpc import Runtime, link, products, runtime
from gcmpc.mpc.histogram import masked, pieces
from gcmpc.net.channel import SEND_AHEAD_BYTES
from gcmpc.session.batches import Batch
from gcmpc.tree.rows import count_level
from tests.support import run_pair
from tests.tree.trees import plan_of, shard_of

MAX_BINS = 1024
LEVELS = [[1], [2], [4, 6], [8, 11, 12, 14]]
AND = ((0, 0), (0, 1))


class Job:
    """A random joined table and a random full tree, of which each party is given its half."""

    def __init__(self, rows, a_bins=(5, 2), b_bins=(3,), target=AND, seed=0, table_rows=None):
        random = np.random.default_rng(seed)
        bins = {"a": a_bins, "b": b_bins}
        self.plan = plan_of(table_rows or rows, bins, target)
        self.shards = {
            role: SimpleNamespace(
                bins=random.integers(np.c_[list(bins[role])], size=(len(bins[role]), rows)).astype(
                    "u2"
                ),
                labels=random.integers(labels, size=rows, dtype=np.uint8),
            )
            for role, labels in zip("ab", np.shape(target), strict=True)
        }
        columns = [(role, *column) for role in "ab" for column in enumerate(bins[role])]
        self.tests = {}
        for node in range(1, 128):
            role, column, count = columns[random.integers(len(columns))]
            last = int(random.integers(count - 1))
            self.tests[node] = role, BinSplit(column, 0 if node % 3 else last, last)

    def expected(self, nodes):
        a, b = self.shards.values()
        classes = np.array(self.plan.target)[a.labels, b.labels]
        starts = np.cumsum([0, *self.plan.bins["a"], *self.plan.bins["b"]])
        counts = np.zeros((len(nodes), starts[-1], len(self.plan.classes)), np.uint64)
        for at, node in enumerate(nodes):
            inside = np.ones(len(classes), bool)
            for shift in range(1, node.bit_length()):
                role, test = self.tests[node >> shift]
                inside &= test.holds(self.shards[role].bins) == (node >> (shift - 1) & 1 == 0)
            for start, column in zip(starts, [*a.bins, *b.bins], strict=False):
                np.add.at(counts[at], (start + column[inside], classes[inside]), 1)
        return counts

    def party(self, role, levels, report=lambda done: None):
        splits = {node: test for node, (at, test) in self.tests.items() if at == role}

        def play(channel):
            own = Runtime.between_two(channel, role)
            batch = Batch(own, shard_of(**vars(self.shards[role])))
            return [
                count_level(self.plan, splits, nodes, batch, report) for nodes in levels
            ], channel

        return play

    def check(self, levels=LEVELS, **options):
        """Compare the counts, and return both channels."""
        (a, a_channel), (b, b_channel) = run_pair(*(self.party(r, levels) for r in "ab"), **options)
        for nodes, a_shares, b_shares in zip(levels, a, b, strict=True):
            assert not ((a_shares | b_shares) >> self.plan.share_bits).any()
            counts = (a_shares + b_shares) % (1 << self.plan.share_bits)
            assert np.array_equal(counts, self.expected(nodes))
        return a_channel, b_channel

    def blank(self):
        for shard in self.shards.values():
            shard.bins[...] = shard.labels[...] = 0
        return self


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(pieces, "BLOCK_VALUES", 1)
    monkeypatch.setattr(products, "JOB_PADS", 512)
    monkeypatch.setattr(link, "MAX_LAG", 2)


@pytest.mark.parametrize("table", list(product((0, 1), repeat=4)))
def test_counts_under_every_formula(table):
    Job(100, target=(table[:2], table[2:])).check()


@pytest.mark.parametrize("classes", [2, 3, 5, 37])
@pytest.mark.parametrize("owner", "ab")
def test_counts_of_one_partys_label(classes, owner):
    target = tuple((k,) for k in range(classes)) if owner == "a" else (tuple(range(classes)),)
    Job(301, target=target).check()


@pytest.mark.parametrize("rows", [0, 1, 31, 33, 513, 6001])
@pytest.mark.usefixtures("small_blocks")
def test_any_number_of_rows(rows):
    Job(rows, table_rows=max(rows, 1)).check()


@pytest.mark.parametrize(
    ("a_bins", "b_bins"), [((), (4, 7)), ((2,), ()), ((32, 33, 257), (MAX_BINS + 1, 2, 3, 8, 9))]
)
def test_any_columns(a_bins, b_bins):
    Job(200, a_bins, b_bins).check()


@pytest.mark.parametrize("table_rows", [2**8, 2**20 - 1, 2**20, 2**32 - 1])
def test_a_shard_counts_modulo_the_whole_tables_size(table_rows):
    Job(70, table_rows=table_rows).check()


def test_a_deep_level_may_be_first():
    Job(500, seed=3).check([[37], range(64, 128), range(128, 256, 3)])


def test_a_count_may_be_all_of_the_rows():
    Job(255).blank().check()


@pytest.mark.parametrize("name", backends.available_backends()[1:])
def test_back_ends_work_together(name, monkeypatch):
    job, local = Job(700, (33, 2), (4,)), threading.local()
    monkeypatch.setattr(backends, "backend_name", lambda: local.name)

    def on(backend, party):
        def play(channel):
            local.name = backend
            return party(channel)[0][0]

        return play

    best = backends.available_backends()[0]
    a, b = run_pair(on(best, job.party("a", [[5]])), on(name, job.party("b", [[5]])))
    assert np.array_equal((a + b) % 1024, job.expected([5]))


@pytest.mark.usefixtures("small_blocks")
def test_progress_rises_to_the_end():
    job, reports = Job(2000), []
    run_pair(job.party("a", [[1]], report=reports.append), job.party("b", [[1]]))
    assert reports == sorted(set(reports))
    assert len(reports) > 5
    assert (reports[0], reports[-1]) == (0, 1)


@pytest.mark.usefixtures("small_blocks")
def test_rounds_do_not_grow_with_rows_or_nodes():
    def rounds(rows, nodes):
        return [channel.meter.cost().rounds for channel in Job(rows).check([nodes])]

    assert rounds(2000, [64]) == rounds(20_000, [64]) == rounds(2000, range(64, 128))


@pytest.mark.parametrize("bins", [2, MAX_BINS + 1])
def test_what_is_sent_ahead_fits_the_channel(bins, monkeypatch):
    monkeypatch.setattr(link.Link, "at_a_time", lambda self, most: most)  # as for a far peer
    job = Job(30_000, (bins,), (2,) * 8, table_rows=2**32 - 1)
    a, b = job.check([[1]], record=True)
    for writer, reader in (a, b), (b, a):
        # The most that a party can write, given what the other wrote before a stall.
        written = np.cumsum([size * (way == "sent") for way, size in writer.lengths])
        needs = np.cumsum([way == "received" for way, _ in writer.lengths])
        read = np.cumsum([size * (way == "received") for way, size in reader.lengths])
        offers = np.cumsum([way == "sent" for way, _ in reader.lengths])
        reached = np.searchsorted(needs, offers, side="right") - 1
        assert (
            link.WINDOW_BYTES / 8 < max(np.append(written, 0)[reached] - read) <= SEND_AHEAD_BYTES
        )


def test_lengths_do_not_depend_on_secrets():
    jobs = Job(300, seed=1), Job(300, seed=2), Job(300).blank()
    lengths = [[channel.lengths for channel in job.check(record=True)] for job in jobs]
    assert lengths[0] == lengths[1] == lengths[2]


@pytest.mark.parametrize("target", [AND, (tuple(range(9)),)], ids=["formula", "nine classes"])
@pytest.mark.usefixtures("small_blocks")
def test_messages_look_uniform_and_never_repeat(target):
    """With equal rows and the same node twice, anything used twice would show as a repeat."""
    job = Job(2048, target=target, table_rows=2**31).blank()
    for channel in job.check([[1], [1]], record=True):
        for data in filter(None, channel.sent):
            bits = np.unpackbits(np.frombuffer(data, np.uint8)).reshape(-1, 32)
            assert abs(bits.mean(axis=0) - 0.5).max() < 4 / np.sqrt(len(bits))
        words = np.frombuffer(b"".join(channel.sent), np.uint64)
        assert len(np.unique(words)) == len(words)


@pytest.mark.usefixtures("small_blocks")
def test_no_mask_is_used_twice(monkeypatch):
    used, sums = [], masked.MaskedHistogram.sums

    def of_zeros(self, values):
        channel = self._link.channel
        before, found = len(channel.sent), sums(self, np.zeros_like(values))
        used.extend(channel.sent[before:])
        return found

    monkeypatch.setattr(masked.MaskedHistogram, "sums", of_zeros)
    job = Job(1024, table_rows=2**31)
    for _ in range(2):  # the second is a resume
        run_pair(*(job.party(role, [[1], range(16, 32), [2]]) for role in "ab"), record=True)
    words = np.frombuffer(b"".join(used), np.uint64)
    assert len(np.unique(words)) == len(words) == 2 * 2 * 18 * 1024


@pytest.mark.usefixtures("small_blocks")
def test_no_trees_share_a_key_or_a_root(monkeypatch):
    keys, roots, deltas, kernel = [], [], set(), backends.backend()
    pad_rows = kernel.pad_rows

    def record(both_keys, bins, delta, labels, *rest):
        keys.extend([both_keys[:16], both_keys[16:]])
        roots.extend(labels[0, :, 0].tolist())
        deltas.add(delta.tobytes())
        pad_rows(both_keys, bins, delta, labels, *rest)

    monkeypatch.setattr(kernel, "pad_rows", record)
    monkeypatch.setattr(masked, "PASS_VECTORS", 16)
    for _ in range(2):  # the second is a resume
        Job(1024).blank().check([[1], range(16, 32)])
    assert len(set(keys)) == len(keys) == 2 * 2 * 3 * 2 * 3  # runs, blocks, passes, keys, columns
    assert len(set(roots)) == len(roots)
    assert len(deltas) == 4
    assert np.ptp([np.frombuffer(delta, np.uint16) for delta in deltas], axis=0).all()


def test_nodes_and_classes_that_do_not_fit_in_memory_go_in_chunks(monkeypatch):
    monkeypatch.setattr(runtime, "CHUNK_VALUES", 100)
    Job(200, target=(tuple(range(5)),)).check()


def test_a_partys_shares_say_nothing_of_the_counts():
    job = Job(400, (8, 8), (8, 8), table_rows=2**31)
    for shares, _ in run_pair(*(job.party(role, [range(4, 8)]) for role in "ab")):
        bits = np.unpackbits(shares[0].astype(np.uint32, order="C").view(np.uint8)).reshape(-1, 32)
        assert abs(bits.mean(axis=0) - 0.5).max() < 0.25


def test_a_damaged_message_ends_in_a_protocol_error_or_a_result():
    job = Job(40)

    def damaging(index, damage):
        def play(channel):
            channel.tamper = lambda at, data: damage(data) if at == index else data
            return job.party("a", [[1]])(channel)

        return run_pair(play, job.party("b", [[1]]), record=True, errors=True)[1]

    messages = len(job.check([[1]], record=True)[0].sent)
    for index in range(messages - 6, messages):
        assert isinstance(damaging(index, lambda data: data + b"0"), ProtocolError)
        (shares,), _ = damaging(index, lambda data: b"\xff" * len(data))
        assert shares.shape == (1, 10, 2)


def test_a_batch_takes_no_more_than_its_rows_part_of_the_statistical_margin(monkeypatch):
    parts, real = [], Runtime.histogram
    monkeypatch.setattr(Runtime, "histogram", lambda *a: parts.append(a[1].parts) or real(*a))
    Job(40, table_rows=130).check()
    assert parts == [4, 4]
