"""An auction over several rounds. After each, both learn who leads; at the end, the winning bid.

The best bid so far is kept between the runs in halves, so the party that trails does not learn it.
A tie goes to the earlier bid, and within a round to role a.

    python protocols/auction_rounds.py
"""

from functools import partial

import gcmpc
from gcmpc import Circuit, Session, UInt


def bidding(c: Circuit, first: bool, last: bool) -> None:
    bids = [c.input(role, UInt(32), owner=role) for role in "ab"]
    offers = gcmpc.stack([[bid, bidder] for bidder, bid in enumerate(bids)])
    if not first:
        offers = gcmpc.concatenate([c.input("best", UInt(32), "shared", (2,))[None], offers])
    best = offers[offers[:, 0].argmax()]
    c.output("leader", best[1], to="both")
    if last:
        c.output("price", best[0], to="both")
    else:
        c.output("best", best, to="shared")


def party(bids: list[int], session: Session) -> str:
    kept, leaders = {}, []
    for number, bid in enumerate(bids, 1):
        inputs = {session.role: bid, **kept}
        kept = session.run(bidding, inputs, first=number == 1, last=number == len(bids)).outputs
        leaders.append("ab"[kept.pop("leader")])
    learned = f"the leaders {leaders} and the price {kept['price']}"
    return f"{session.name} bids {bids}, and learns {learned}"


if __name__ == "__main__":
    parties = partial(party, [100, 120, 150, 0]), partial(party, [90, 150, 140, 145])
    print(*gcmpc.run_local(*parties), sep="\n")
