"""The party that asks. One thread talks to the partner, for all the requests that are waiting."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeAlias

import numpy as np

from gcmpc.progress import notices
from gcmpc.service import limits
from gcmpc.service.connections import Connections
from gcmpc.service.models import Served
from gcmpc.service.protocol import ClientEnd
from gcmpc.service.rows import OwnTable, Reader, Row
from gcmpc.service.succession import Succession
from gcmpc.session import Session
from gcmpc.table import Table
from gcmpc.vertical.use.prediction import Predictions, unmatched

Answer: TypeAlias = dict[str, Any]

_POLL_SECONDS = 0.1


class RefusedError(Exception):
    """A request gets this status in place of an answer."""

    def __init__(self, status: int, message: str, hint: str = "", retry: int = 0) -> None:
        super().__init__(message)
        self.status, self.message, self.hint, self.retry = status, message, hint, retry


class OutdatedError(Exception):
    """A request was read for a model that has been replaced, so it must be read again."""


def absent() -> RefusedError:
    hint = "The service reconnects by itself. Try again."
    return RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "the partner is not connected", hint, 1)


@dataclass(frozen=True)
class _WaitingRequest:
    identifier: str
    row: Row
    answer: Future[Answer] = field(default_factory=Future)


class Client:
    """`read` gives this party's table, if it has one, and `load` its model's file."""

    def __init__(
        self,
        served: Served,
        reader: Reader,
        read: Callable[[], Table] | None,
        load: Callable[[], Served] | None = None,
    ) -> None:
        self.served, self.reader, self._read = served, reader, read
        self.table = self._table_of(served)
        self._models = Succession(load or (lambda: served), self._table_of)
        #: While the parties meet again with a new model, requests wait. This ends their waiting.
        self._changing: threading.Timer | None = None
        #: The partner's, or 0 while the service is not ready.
        self.peer_rows = 0
        self.requests = self.batches = self.round_trips = 0
        self._waiting: deque[_WaitingRequest] = deque()
        self._in_hand: list[_WaitingRequest] = []
        self._arrival = threading.Condition()
        self._expected, self._patience = 0, 0.0

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def reload(self) -> None:
        self._models.look(served := self.served)
        if not self._read:
            notices.info("This party has no table to read again.")
            return
        own = OwnTable(served, table := self._read(), self.reader.key)
        with self._arrival:
            self.table = own if served is self.served else self.table
        notices.info(f"Read the table again. It has {table.rows:,} rows.")

    def _table_of(self, served: Served) -> OwnTable | None:
        return OwnTable(served, self._read(), self.reader.key) if self._read else None

    def _take(self, served: Served, table: OwnTable | None) -> None:
        with self._arrival:
            self.served, self.table, self.reader = served, table, self.reader.of(served)
            while self._waiting:
                self._waiting.popleft().answer.set_exception(OutdatedError())
        self._changing = threading.Timer(limits.CHANGING_SECONDS, self.refuse_all)
        self._changing.daemon = True

    def lost(self) -> None:
        """After each connection."""
        if self._changing and self._changing.ident is None:
            self._changing.start()
        else:
            self.refuse_all()

    def submit(self, identifier: str, row: Row, reader: Reader | None = None) -> Future[Answer]:
        """The future always ends: with an answer, a `RefusedError` or an `OutdatedError`."""
        request = _WaitingRequest(identifier, row)
        request.answer.set_running_or_notify_cancel()  # so that nobody can cancel it
        with self._arrival:
            if reader and reader is not self.reader:
                raise OutdatedError
            if not self.peer_rows:
                raise absent()
            if len(self._waiting) >= limits.QUEUE:
                message = f"{limits.QUEUE} requests are waiting already"
                raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, message, "Try again.", 1)
            self._waiting.append(request)
            if len(self._waiting) == 1 or len(self._waiting) >= self._expected:
                self._arrival.notify()
        return request.answer

    def serve(self, connections: Connections, session: Session) -> None:
        with self._models.watching(self._take):
            self._serve(connections, session)

    def _serve(self, connections: Connections, session: Session) -> None:
        end = ClientEnd(session, self.served, self.reader.key)
        if self._changing:
            self._changing.cancel()
            self._changing.join()
        assert end.directory
        self.peer_rows = end.directory.rows
        connections.ready(f"Ready. {session.channel.peer} has {self.peer_rows:,} rows.")
        while not connections.stopping:
            if batch := self._gather(0 if end.is_behind else _POLL_SECONDS):
                self._answer(session, end, batch)
            if (offer := self._models.offer) or end.is_behind or not batch:
                end.poll(offer)
                self.peer_rows = end.directory.rows
        end.stop()

    def _gather(self, seconds: float) -> list[_WaitingRequest]:
        """Callers that have just had an answer tend to come back, so a batch waits a little for
        as many as there were. A lone caller never waits.
        """
        with self._arrival:
            if self._arrival.wait_for(lambda: self._waiting, seconds):
                self._arrival.wait_for(lambda: self.waiting >= self._expected, self._patience)
            count = min(self.waiting, self.served.batch)
            self._in_hand = [self._waiting.popleft() for _ in range(count)]
        self._expected = 0
        return self._in_hand

    def _answer(self, session: Session, end: ClientEnd, batch: list[_WaitingRequest]) -> None:
        started, rounds = time.monotonic(), session.meter.cost().rounds
        answers = self.reader.answers([request.row for request in batch])
        served, names = self.served, [request.identifier for request in batch]
        answers, own = np.split(answers, [len(served.model.splits)])
        matched, predictions, seconds = end.ask(names, answers)
        alone = None
        if served.alone and not matched.all():
            alone = unmatched(served.model, own, served.proba, served.asked)
        self.requests, self.batches = self.requests + len(matched), self.batches + 1
        self.round_trips += session.meter.cost().rounds - rounds
        self._expected = min(len(batch) + self.waiting, self.served.batch)
        self._patience = min(time.monotonic() - started, limits.GATHERING_SECONDS)
        for at, request in enumerate(batch):
            if at >= len(matched):
                message, hint = "the partner's hourly limit is reached", f"Wait {seconds:,} s."
                refusal = RefusedError(HTTPStatus.TOO_MANY_REQUESTS, message, hint, seconds)
                request.answer.set_exception(refusal)
            else:
                answer = {"matched": bool(matched[at]), "model": served.model.identifier}
                found = predictions if matched[at] else alone
                request.answer.set_result(answer | (_as_answer(found, at) if found else {}))

    def refuse_all(self) -> None:
        with self._arrival:
            self.peer_rows = 0
            left = [*self._in_hand, *self._waiting]
            self._in_hand = []
            self._waiting.clear()
        for request in left:
            if not request.answer.done():
                request.answer.set_exception(absent())


def _as_answer(found: Predictions, at: int) -> Answer:
    value = found.indices[at].item()
    answer: Answer = {"prediction": found.classes[value] if found.classes else value}
    if found.points is not None:
        answer["points"] = found.points[at].item()
    if found.fractions is not None:
        answer["proba"] = dict(zip(found.classes, found.fractions[at].tolist(), strict=True))
    for name, why in (found.reasons or {}).items():
        if why.dtype != object:
            answer.setdefault("why", {})[name] = why[at].item()
        elif why[at] is not None:
            answer.setdefault("reasons", []).append(why[at])
    return answer
