"""The two coordinators' protocol: pair workers into links, deal shards to them, and agree on
which results count. It needs no Dask, so a party without workers runs it on threads.

Both coordinators take the same steps on the same public state. A link takes one free thread on
each side, and both of its tasks start together, so no link ever waits for another. A link is
one attempt: if either end fails, both drop it and all its results of that step, and its shards go
to other links, which start afresh.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, pairwise
from operator import attrgetter
from typing import Annotated, Any, TypeVar

import msgspec

from gcmpc.cluster.hosts import Endpoint, WorkerHosts
from gcmpc.cluster.pool import Pool, PoolTask, TaskSlot, cluster_error, wait_for
from gcmpc.cluster.worker_link import MAX_SHARDS, StepOrder, StepResult, WorkerLink
from gcmpc.errors import Failure, PeerError, ProtocolError
from gcmpc.progress import notices
from gcmpc.roles import other
from gcmpc.session import Session
from gcmpc.session.batches import Loader, Work

Result = TypeVar("Result")

MIN_SHARD_ROWS = 64
#: The tries in a row that may end without a single link's result.
MAX_ATTEMPTS = 3

_PROGRESS_SECONDS = 5.0
_STOP_SECONDS = 2.0
_SHORT_TASK_SECONDS = 20.0  # beyond the time-out, for imports and the meeting
_MOST_NOTICES = 3


class FreeSlots(msgspec.Struct):
    count: Annotated[int, msgspec.Meta(ge=0)]


class Endpoints(msgspec.Struct):
    links: Annotated[list[Endpoint | None], msgspec.Meta(max_length=MAX_SHARDS)]


class LinksFinished(msgspec.Struct):
    finished: Annotated[list[bool], msgspec.Meta(max_length=MAX_SHARDS)]


def cut(rows: range, pieces: int, shard_rows: int) -> list[range]:
    """Up to `pieces` runs of whole shards, of about equal length."""
    shards = -(-len(rows) // shard_rows)
    edges = sorted({min(len(rows), i * shards // pieces * shard_rows) for i in range(pieces + 1)})
    return [rows[start:stop] for start, stop in pairwise(edges)]


@dataclass(eq=False)
class _Pair:
    """The coordinator's record of a link between two workers."""

    slot: TaskSlot
    link: PoolTask
    steps: int = 0
    batches: list[range] = field(default_factory=list)
    #: Those of the batches that have no result in this step yet.
    due: Sequence[range] = ()


class Dispatcher:
    """All the links of one job."""

    def __init__(
        self, session: Session, pool: Pool, hosts: WorkerHosts, rows: int, load: Loader
    ) -> None:
        self._session, self._pool, self._hosts = session, pool, hosts
        self._rows, self._load = rows, load
        self._shard_rows = max(MIN_SHARD_ROWS, -(-rows // MAX_SHARDS))
        self._pairs: list[_Pair] = []
        self._unassigned = [range(rows)]
        self._most_slots = 1
        self._cause = ""
        self._noticed: set[str] = set()
        #: What this party's workers have sent and received.
        self.bytes_moved = 0

    def run(self, work: Work[Result], report: Callable[[float], None]) -> list[Result]:
        """Do `work` on every row exactly once. The results are in the order of their rows."""
        results: dict[range, Result] = {}
        failures = 0
        while (finished := sum(map(len, results))) < self._rows:
            if failures == MAX_ATTEMPTS:
                raise PeerError(
                    f"the workers failed {MAX_ATTEMPTS} times in a row: {self._cause}",
                    "Check both parties' workers, and that the ports between them are open. "
                    "⟦worker_address⟧ says where a party's workers listen.",
                    kind=Failure.CLUSTER,
                )
            self._cause = "the peer lost a worker"
            new = self._deal([rows for rows in self._unassigned if rows not in results])
            for pair in self._pairs:
                pair.due = [batch for batch in pair.batches if batch not in results]
            tasks = {pair: self._start(pair, work, new) for pair in self._pairs if pair.due}
            answers = self._follow(tasks, lambda n: report(min((finished + n) / self._rows, 1)))
            found = self._settle(answers)
            results |= found
            failures = 0 if found else failures + 1
        report(1.0)
        return [results[rows] for rows in sorted(results, key=lambda rows: rows.start)]

    def close(self) -> None:
        """Make the workers stop, and forget the job."""
        pairs, self._pairs = self._pairs, []
        tasks = [self._pool.submit(pair.slot, WorkerLink.stop, pair.link) for pair in pairs]
        wait_for(tasks, lambda: None, _STOP_SECONDS)

    def _deal(self, unassigned: Sequence[range]) -> set[range]:
        """Give rows that have no link to the idle links, or failing those to all."""
        if not unassigned:
            return set()
        self._open_links(sum(-(-len(rows) // self._shard_rows) for rows in unassigned))
        takers = [pair for pair in self._pairs if not pair.batches] or self._pairs
        dealt = set()
        for rows in unassigned if takers else ():
            self._unassigned.remove(rows)
            for batch in cut(rows, -(-len(takers) // len(unassigned)), self._shard_rows):
                min(takers, key=lambda pair: sum(map(len, pair.batches))).batches.append(batch)
                dealt.add(batch)
        return dealt

    def _open_links(self, most: int) -> None:
        channel, role, hosts = self._session.channel, self._session.role, self._hosts
        free = self._free_slots()[:most]
        free = free[: channel.exchange(FreeSlots(len(free))).count]
        pairs = [_Pair(slot, self._pool.submit(slot, WorkerLink)) for slot in free]
        own = self._ask(WorkerLink.open, {pair: (role, hosts.at(pair.slot.host)) for pair in pairs})
        theirs = _as_many(channel.exchange(Endpoints(own)).links, own)
        host = None if hosts.own_host else channel.remote_host
        cards = [there and there.as_card(other(role), host, hosts.allowed) for there in theirs]
        # They meet before any rows are sent to them, which takes one party longer than the other.
        link = channel.timeout, channel.speed
        calls = {pair: (card, *link) for pair, card in zip(pairs, cards, strict=True)}
        met = self._at_both_ends(self._ask(WorkerLink.connect, calls))
        self._pairs += compress(pairs, met)
        if self._pairs and not all(met):
            notices.warning(f"Going on with {len(self._pairs)} of the workers: {self._cause}.")

    def _ask(self, method: Callable[..., Any], calls: Mapping[_Pair, Sequence[Any]]) -> list[Any]:
        """The results of a short task on each of some links."""
        tasks = {p: self._pool.submit(p.slot, method, p.link, *calls[p]) for p in calls}
        seconds = self._session.channel.timeout + _SHORT_TASK_SECONDS
        wait_for(tasks.values(), self._session.check, seconds)
        for pair, task in tasks.items():
            if not task.done():
                problem = f"the worker {pair.slot.worker} has taken no task for {seconds:g} s"
                hint = "It may be frozen, busy with another job, or paused by its --memory-limit."
                raise cluster_error(problem, hint)
        return [self._result(task) for task in tasks.values()]

    def _at_both_ends(self, results: Sequence[object]) -> list[bool]:
        own = [bool(result) for result in results]
        theirs = _as_many(self._session.channel.exchange(LinksFinished(own)).finished, own)
        return [here and there for here, there in zip(own, theirs, strict=True)]

    def _free_slots(self) -> list[TaskSlot]:
        slots = self._pool.slots(self._most_slots)
        self._most_slots = len(slots)
        taken = {pair.slot for pair in self._pairs}
        free, on_host = [], Counter[str | None]()
        for slot in (slot for slot in slots if slot not in taken):
            on_host[slot.host] += 1
            if not (self._hosts.own_host and 0 < len(self._hosts.ports) < on_host[slot.host]):
                free.append(slot)
        return free

    def _start(self, pair: _Pair, work: Work[Any], new: set[range]) -> PoolTask:
        loads = {batch: self._load(batch) for batch in pair.due if batch in new}
        order = StepOrder(pair.steps, work, pair.due, loads)
        pair.steps += 1
        return self._pool.submit(pair.slot, WorkerLink.run, pair.link, order)

    def _follow(
        self, tasks: Mapping[_Pair, PoolTask], report: Callable[[float], None]
    ) -> dict[_Pair, StepResult | None]:
        """Wait for all, and report the rows that they have done, going by one that is not done.

        Each answer is taken as it comes, so that one link's bad input stops the others at once.
        """
        answers: dict[_Pair, StepResult | None] = {}

        def collect() -> None:
            self._session.check()
            for pair, task in tasks.items():
                if pair not in answers and task.done():
                    answers[pair] = self._result(task)

        while len(answers) < len(tasks):
            wait_for(tasks.values(), collect, _PROGRESS_SECONDS)
            collect()
            for pair in [pair for pair in tasks if pair not in answers][:1]:
                (rows,) = self._ask(attrgetter("rows_done"), {pair: ()})
                report((rows or 0) * len(tasks))
        return {pair: answers[pair] for pair in tasks}

    def _settle(self, answers: dict[_Pair, StepResult | None]) -> dict[range, Any]:
        """The results of the links that finished at both ends. The other links are dropped."""
        finished = self._at_both_ends(list(answers.values()))
        found: dict[range, Any] = {}
        for (pair, answer), counts in zip(answers.items(), finished, strict=True):
            if answer and counts:
                found.update(zip(pair.due, answer.results, strict=True))
                self._session.meter.add(answer.spent)
                self.bytes_moved += answer.spent.bytes_sent + answer.spent.bytes_received
                for text in answer.notices:
                    if text not in self._noticed and len(self._noticed) < _MOST_NOTICES:
                        self._noticed.add(text)
                        notices.warning(f"In a part of the rows: {text}")
            else:
                self._pairs.remove(pair)
                self._unassigned += pair.batches
                rows = sum(map(len, pair.batches))
                notices.warning(f"Starting afresh on {rows:,} rows: {self._cause}.")
        return found

    def _result(self, task: PoolTask) -> Any:
        """None where another attempt may succeed."""
        try:
            return task.result()
        except ProtocolError:
            raise
        except PeerError as error:
            self._cause = error.message
        return None


def _as_many(theirs: list[Result], own: Sequence[object]) -> list[Result]:
    if len(theirs) != len(own):
        raise ProtocolError("the peer reported on another number of workers")
    return theirs
