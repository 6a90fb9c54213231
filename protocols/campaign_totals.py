"""A publisher and a shop learn what each advertisement's viewers spent, and not who they were.

Both learn the numbers of rows, the advertisements' names, and the count and the sum of each one
that at least three of the shop's customers saw. Neither learns which customers they share.

    python protocols/campaign_totals.py                        # both parties, on this machine
    python protocols/campaign_totals.py alice.key bob.card     # in one terminal,
    python protocols/campaign_totals.py bob.key alice.card     # and in another
"""

import sys

import gcmpc

VIEWS = {
    "email": ["ann@x.org", "bo@x.org", "cy@x.org", "di@x.org", "ed@x.org", "flo@x.org"],
    "ad": ["shoes", "shoes", "shoes", "shoes", "hats", "hats"],
}
SALES = {
    "email": ["Ann@x.org", "bo@x.org", "bo@x.org", "di@x.org", "ed@x.org", "gus@x.org"],
    "paid": [59.90, 120.10, -20.05, 35.00, 15.50, 80.00],
}


def party(session: gcmpc.Session) -> str:
    if session.role == "a":
        groups = gcmpc.join(session, VIEWS, ids="email", by="ad", min_count=3)
    else:
        groups = gcmpc.join(session, SALES, ids="email", sum="paid", min_count=3)
    lines = [
        f"{g.group}: {g.count} customers paid {g.sums['paid']}" if g.count else f"{g.group}: hidden"
        for g in groups or ()
    ]
    return "\n".join([f"Party {session.role} sees", *lines])


if __name__ == "__main__":
    if len(sys.argv) == 3:
        with gcmpc.connect(key=sys.argv[1], peers=[sys.argv[2]]) as session:
            print(party(session))
    elif len(sys.argv) == 1:
        print(*gcmpc.run_local(party, party), sep="\n\n")
    else:
        sys.exit(__doc__)
