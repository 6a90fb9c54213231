"""The party that holds the table, and answers without learning about whom."""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from http import HTTPStatus

from gcmpc.progress import notices
from gcmpc.service.allowance import Allowance
from gcmpc.service.directory import Entries, Sealed
from gcmpc.service.models import Served
from gcmpc.service.protocol import PartnerEnd
from gcmpc.service.upkeep import Connections
from gcmpc.session import Session
from gcmpc.table import Table
from gcmpc.table.identifiers import Key


class Partner:
    """`record` hears each request's status, which is all that this party knows of it."""

    def __init__(
        self,
        served: Served,
        key: Key,
        read: Callable[[], Table],
        per_hour: int | None = None,
        record: Callable[[int], None] = lambda status: None,
    ) -> None:
        self._served, self._key, self._read, self._record = served, key, read, record
        self._allowance = Allowance(per_hour)
        self._entries = Entries.of(served, read(), key)
        self._news: deque[Sealed] = deque(maxlen=1)
        self._lock = threading.Lock()
        self.requests = 0
        #: Whether requests are in hand.
        self.is_busy = False

    def reload(self) -> None:
        entries = Entries.of(self._served, self._read(), self._key)
        with self._lock:
            self._entries = entries
            self._news.append(Sealed(entries))
        notices.info(f"Read the table again. It has {len(entries.hashes):,} rows.")

    def run(self, connections: Connections) -> None:
        connections.keep(partial(self._serve, connections))

    def _serve(self, connections: Connections, session: Session) -> None:
        end = PartnerEnd(session, self._served, self._key, self._take_news, self._allowance)
        with self._lock:
            self._news.append(Sealed(self._entries))
        connections.ready(f"Serving {len(self._entries.hashes):,} rows to {session.channel.peer}.")
        while not connections.stopping.is_set():
            requests = end.listen()
            try:
                self.is_busy = True
                end.reply(requests, partial(self._count, requests))
            finally:
                self.is_busy = False

    def _take_news(self) -> Sealed | None:
        return self._news.pop() if self._news else None

    def _count(self, requests: int, granted: int) -> None:
        self.requests += granted
        for index in range(requests):
            self._record(HTTPStatus.OK if index < granted else HTTPStatus.TOO_MANY_REQUESTS)
