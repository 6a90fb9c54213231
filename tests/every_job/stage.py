"""Runs a job's parties as threads, with their channels recorded and their randomness chosen."""

import hashlib
import os
import shutil
import signal
import sys
import tempfile
from collections import Counter
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice, pairwise
from pathlib import Path
from traceback import walk_stack

import numpy as np
import pytest
import typer
from msgspec import msgpack

import gcmpc
from gcmpc.cli.app import app
from gcmpc.kernel import randomness
from gcmpc.matching.revealed import Common
from gcmpc.mpc import link
from gcmpc.mpc.protocol import ShareProtocol
from gcmpc.net import meeting
from gcmpc.net.channel import Channel, at_once
from tests.jobs import JOBS, write_inputs
from tests.support import TIMEOUT, make_parties, run_mesh

#: Stated, so that no job depends on the clock.
FAST_LINK = "100000:0.01"
#: What stands in the place of each result before a job.
OLD = b"a file from an earlier run"

#: A party's name and channels. The threads of its links inherit them.
_seat = ContextVar("seat", default=(None, {}))
#: The peer whose link is being worked on beside others, which draw at the same time.
_strand = ContextVar("strand", default="")


@cache
def _command(_party):
    """Each party has its own, since Typer keeps a call's values in it."""
    return typer.main.get_command(app)


def party_name():
    """Of the party whose thread this is, or None."""
    return _seat.get()[0]


@dataclass
class Run:
    job: str
    folder: Path
    #: What each party raised, if anything.
    errors: dict = field(default_factory=dict)
    #: By sender and receiver, the transcript's entries.
    sent: dict = field(default_factory=dict)
    #: What the system gave, by party, place in the code, and number of the draw at that place.
    draws: dict = field(default_factory=dict)
    #: Each party's calls of its channels, after the greeting.
    transfers: Counter = field(default_factory=Counter)
    #: The shares that were sent to open a result. All the other shares and the result give them.
    opened: set = field(default_factory=set)

    def masked(self, sender, receiver):
        """The arrays that must hide what they carry. The list of the common rows is a result."""
        arrays = [
            entry.data
            for before, entry in pairwise(self.sent[sender, receiver])
            if entry.is_array and before.data != msgpack.encode(Common(len(entry.data) // 16))
        ]
        if JOBS[self.job].reveals_results:
            arrays = [data for data in arrays if data not in self.opened]
        return arrays[: -JOBS[self.job].opens_stored or None]

    def views(self):
        """By sender and receivers, the masked arrays. What goes to several alike counts once."""
        if not JOBS[self.job].is_pooled:
            return {ends: self.masked(*ends) for ends in self.sent}
        views = {}
        for sender, receiver in self.sent:
            seen = views.setdefault((sender, "the others"), [])
            known = set(seen)
            seen += [data for data in self.masked(sender, receiver) if data not in known]
        return views


class Stage:
    def __init__(self, folder):
        self.folder = folder
        self.inputs, self.usual = cache(self._inputs), cache(self.play)

    def play(self, job, data=0, seed=lambda draw: 0, tamper=None, timeout=TIMEOUT):
        """`seed` decides each draw. `tamper` is a sender, a receiver and the channel's function.

        Without one, a party's error is raised.
        """
        parties = parties_of(job)
        run, counts, urandom = Run(job, self._copy(self.inputs(job, data))), Counter(), os.urandom
        peers = dict(zip(parties, make_parties(run.folder, list(parties)), strict=True))

        real_transfer = Channel._transfer

        def draw(size):
            if not party_name():
                return urandom(size)
            frame = sys._getframe(1)
            while frame.f_code.co_filename == randomness.__file__:
                frame = frame.f_back
            counts[
                place := (party_name(), frame.f_globals["__name__"], frame.f_lineno, _strand.get())
            ] += 1
            key = *place, counts[place]
            run.draws[key] = hashlib.shake_128(repr((key, seed(key))).encode()).digest(size)
            return run.draws[key]

        def meet(*_, greet, **__):
            for channel in _seat.get()[1].values():
                greet(channel)
            run.transfers[party_name()] = 0
            return _seat.get()[1]

        def transfer(channel, outgoing, *arguments, **options):
            run.transfers[party_name()] += 1
            callers = (frame.f_code for frame, _ in islice(walk_stack(sys._getframe()), 5))
            if outgoing and ShareProtocol.reveal.__code__ in callers:
                run.opened.add(bytes(outgoing[1]))
            real_transfer(channel, outgoing, *arguments, **options)

        def stranded(jobs):
            def strand(peer, job):
                _strand.set(peer)
                return job()

            named = {c: partial(copy_context().run, strand, c.peer, j) for c, j in jobs.items()}
            return at_once(named if len(jobs) > 1 else jobs)

        def seat(name):
            def play(channels):
                _seat.set((name, channels))
                if tamper and tamper[0] == name:
                    channels[tamper[1]].tamper = tamper[2]
                try:
                    _act(parties[name], name, peers[name], channels)
                finally:
                    for peer, channel in channels.items():
                        entries = channel.transcript
                        run.sent[name, peer] = [e for e in entries if e.direction == "sent"]

            return play

        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(run.folder)
            patch.setattr(os, "urandom", draw)
            patch.setattr(meeting, "meet", meet)
            patch.setattr(link, "at_once", stranded)
            patch.setattr(Channel, "_transfer", transfer)
            for module, name in (
                (meeting, "tell_peers"),
                (signal, "signal"),
                (signal, "pthread_kill"),
            ):
                patch.setattr(module, name, lambda *_: None)  # they are for whole processes
            seats = {name: seat(name) for name in parties}
            run.errors = run_mesh(seats, record=True, errors=bool(tamper), timeout=timeout)
        return run

    def _inputs(self, job, data):
        """The folder in which the job starts. A model is always that of the usual tables."""
        details, folder = JOBS[job], Path(tempfile.mkdtemp(dir=self.folder))
        write_inputs(folder, details.rows[data == "zero"], data)
        if details.after:
            earlier = self.usual(details.after).folder
            for path in earlier.glob("*.out"):
                shutil.copy(path, folder / f"{path.stem}.model")
            for path in earlier.glob("*.toml"):
                shutil.copy(path, folder)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            for command in details.before:
                _command(None).main(command.split(), standalone_mode=False)
        for name, party in parties_of(job).items():
            if "{0}.out" in str(party):
                (folder / f"{name}.out").write_bytes(OLD)
        return folder

    def _copy(self, folder):
        return shutil.copytree(folder, Path(tempfile.mkdtemp(dir=self.folder), "job"))


def as_id(job):
    return job.replace(" ", "-")


def parties_of(job):
    return dict(zip("abcdefgh", JOBS[job].parties, strict=False))


def arguments(party, name, peers):
    words = party.format(name).split()
    return [*words, *peers, "--json", *[f"--plan-for={FAST_LINK}"] * ("--plan-for" not in words)]


def _act(party, name, peers, channels):
    if callable(party):
        cards = [f"{peer}.card" for peer in channels]
        with gcmpc.connect(f"{name}.key", cards, plan_for=FAST_LINK) as session:
            party(session)
    else:
        _command(name).main(arguments(party, name, peers), standalone_mode=False)


def dense_runs(payloads):
    """A fingerprint of each aligned run of 16 bytes that is not mostly zeros, and its payload.

    Of a very long payload it takes one run in 16, chosen by content so that a repeat is still seen.
    """
    prints, sources = [np.empty(0, np.uint64)], [np.empty(0, int)]
    for index, data in enumerate(payloads):
        if not data.translate(None, b"\0\1"):  # runs of 16 single bits repeat by chance
            data = np.packbits(np.frombuffer(data, np.uint8)).tobytes()
        words = np.frombuffer(data, np.uint64, len(data) // 8)
        starts = np.flatnonzero(words[:-1] & (15 if len(data) > 1 << 18 else 0) == 0)
        runs = np.stack([words[starts], words[starts + 1]])
        filled = np.bitwise_count((runs.view(np.uint8) != 0).view(np.uint64)).sum(axis=0)
        first, second = runs[:, filled >= 12]
        prints.append(first * np.uint64(0x9E3779B97F4A7C15) + (second << 32 | second >> 32))
        sources.append(np.full(len(first), index))
    return np.concatenate(prints), np.concatenate(sources)
