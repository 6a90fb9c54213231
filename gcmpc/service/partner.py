"""The party that holds the table, and answers without learning about whom."""

from collections.abc import Callable
from http import HTTPStatus

from gcmpc.disclosure.ledger import Account
from gcmpc.service.directory import Entries, Sealed
from gcmpc.service.models import Served
from gcmpc.service.party import ServingParty
from gcmpc.service.protocol import PartnerEnd
from gcmpc.session import Session
from gcmpc.table.identifiers import Key


class Partner(ServingParty[Entries]):
    """`record` hears each request's status, which is all that this party knows of it."""

    def __init__(
        self,
        served: Served,
        key: Key,
        entries_of: Callable[[Served], Entries],
        account: Account,
        per_hour: int | None,
        record: Callable[[int], None],
    ) -> None:
        super().__init__(served, key, entries_of)
        self._account, self._per_hour, self._record = account, per_hour, record
        account.charge()  # shows the totals, and that the ledger can be written

    def _serve(self, session: Session) -> None:
        sent = None

        def news() -> Sealed | None:
            nonlocal sent
            return None if sent is self.rows else (sent := self.rows).sealed()

        end = PartnerEnd(session, self.served, self._key, news, self._allow)
        self._ready(f"Serving {len(self.rows):,} rows to {session.channel.peer}.")
        while True:
            end.turn(lambda: self.stopping, self._offer)

    def _allow(self, requests: int) -> tuple[int, int]:
        granted, seconds = self._account.allow_lookups(requests, self._per_hour)
        self.requests += granted
        for index in range(requests):
            self._record(HTTPStatus.OK if index < granted else HTTPStatus.TOO_MANY_REQUESTS)
        return granted, seconds
