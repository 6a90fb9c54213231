"""Both learn the edit distance between two texts, counted in bytes. Their lengths stay secret.

gcmpc run circuits/edit_distance.py --local --input a=kitten --input b=sitting
"""

import gcmpc
from gcmpc import Bytes, Circuit


def edit_distance(c: Circuit, longest: int = 12) -> None:
    a, b = (c.input(role, Bytes(longest), owner=role).to_bytes() for role in "ab")
    differ = a[:, None] != b
    table = [list(range(longest + 1))]
    for i in range(longest):
        above, row = table[-1], [i + 1]
        for j in range(longest):
            gap = gcmpc.minimum(above[j + 1], row[j]) + 1
            row.append(gcmpc.minimum(gap, above[j] + differ[i, j]))
        table.append(row)
    c.output("distance", gcmpc.lookup(table, ((a != 0).sum(), (b != 0).sum())))
