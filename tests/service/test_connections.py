import weakref
from unittest.mock import MagicMock

import numpy as np

from gcmpc.errors import PeerError
from gcmpc.net.meter import Figures
from gcmpc.service.party import ServingParty


def test_a_lost_connection_frees_its_table_though_the_link_keeps_the_error():
    session, tables, errors = MagicMock(), [], []
    session.__enter__().meter.cost.return_value = Figures(rounds=1)

    class Losing(ServingParty):
        def _serve(self, _session):
            table = np.zeros(1)
            tables.append(weakref.ref(table))
            errors.append(PeerError("lost"))
            self.stopping = len(errors) == 2
            raise errors[-1]

    party = Losing(None, lambda served: ())
    party.keep(lambda: session)
    assert [table() for table in tables] == [None, None]
    assert party.cost.rounds == 2
