"""The party that asks. One thread talks to the partner, for all the requests that are waiting."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gcmpc.mpc.ring import Bits
from gcmpc.service import limits
from gcmpc.service.party import ServingParty
from gcmpc.service.protocol import ClientEnd
from gcmpc.service.served import Reader, Served
from gcmpc.session import Session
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


class _WaitingRequest(NamedTuple):
    identifier: str
    row: Bits
    answer: Future[Answer]


class Client(ServingParty[Reader]):
    def __init__(self, served: Served, read: Callable[[Served], Reader]) -> None:
        super().__init__(served, read)
        #: While the parties meet again with a new model, requests wait. This ends their waiting.
        self._changing: threading.Timer | None = None
        #: The partner's, or 0 while the service is not ready.
        self.peer_rows = self.batches = self.round_trips = 0
        self.waiting: deque[_WaitingRequest] = deque()
        self._in_hand: list[_WaitingRequest] = []
        self._expected, self._patience = 0, 0.0

    def submit(self, identifier: str, row: Bits, served: Served) -> Future[Answer]:
        """The future always ends: with an answer, a `RefusedError` or an `OutdatedError`."""
        request = _WaitingRequest(identifier, row, Future())
        request.answer.set_running_or_notify_cancel()  # so that nobody can cancel it
        with self._lock:
            if served is not self.rows.served:
                raise OutdatedError
            if not self.peer_rows:
                raise absent()
            if len(self.waiting) >= limits.QUEUE:
                message = f"{limits.QUEUE} requests are waiting already"
                raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, message, "Try again.", 1)
            self.waiting.append(request)
            if len(self.waiting) == 1 or len(self.waiting) >= self._expected:
                self._lock.notify()
        return request.answer

    def _take(self, rows: Reader) -> None:
        if rows.served is not self.rows.served:
            while self.waiting:
                self.waiting.popleft().answer.set_exception(OutdatedError())
            self._changing = threading.Timer(limits.CHANGING_SECONDS, self.refuse_all)
            self._changing.daemon = True
        super()._take(rows)

    def _lost(self) -> None:
        if self._changing and self._changing.ident is None:
            self._changing.start()
        else:
            self.refuse_all()

    def _serve(self, session: Session) -> None:
        end = ClientEnd(session, self.rows.served)
        if self._changing:
            self._changing.cancel()
            self._changing.join()
        self.peer_rows = end.directory.rows
        self._ready(f"Ready. {session.channel.peer} has {self.peer_rows:,} rows.")
        while not self.stopping:
            if batch := self._gather(0 if end.is_behind else _POLL_SECONDS):
                self._answer(session, end, batch)
            if (offer := self._offer) or end.is_behind or not batch:
                end.poll(offer)
                self.peer_rows = end.directory.rows
        end.stop()

    def _gather(self, seconds: float) -> list[_WaitingRequest]:
        """Callers that have just had an answer tend to come back, so a batch waits a little for
        as many as there were. A lone caller never waits.
        """
        with self._lock:
            if self._lock.wait_for(lambda: self.waiting, seconds):
                self._lock.wait_for(lambda: len(self.waiting) >= self._expected, self._patience)
            count = min(len(self.waiting), self.rows.served.batch)
            self._in_hand = [self.waiting.popleft() for _ in range(count)]
        self._expected = 0
        return self._in_hand

    def _answer(self, session: Session, end: ClientEnd, batch: list[_WaitingRequest]) -> None:
        started, rounds, served = time.monotonic(), session.meter.cost().rounds, self.rows.served
        rows = np.stack([request.row for request in batch], axis=1)
        joint, own = np.split(rows, [len(served.model.splits)])
        matched, predictions, seconds = end.ask([request.identifier for request in batch], joint)
        # Hits take this work too, or the time of the next turn would tell the partner of a miss.
        alone = unmatched(served.model, own, served.proba, served.asked) if served.alone else None
        self.requests, self.batches = self.requests + len(matched), self.batches + 1
        self.round_trips += session.meter.cost().rounds - rounds
        self._expected = min(len(batch) + len(self.waiting), served.batch)
        self._patience = min(time.monotonic() - started, limits.GATHERING_SECONDS)
        for at, is_matched in enumerate(matched.tolist()):
            answer = {"matched": is_matched, "model": served.model.identifier}
            found = predictions if is_matched else alone
            batch[at].answer.set_result(answer | (_as_answer(found, at) if found else {}))
        for request in batch[len(matched) :]:
            message, hint = "the partner's hourly limit is reached", f"Wait {seconds:,} s."
            refusal = RefusedError(HTTPStatus.TOO_MANY_REQUESTS, message, hint, seconds)
            request.answer.set_exception(refusal)

    def refuse_all(self) -> None:
        with self._lock:
            self.peer_rows = 0
            left = [*self._in_hand, *self.waiting]
            self._in_hand = []
            self.waiting.clear()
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
