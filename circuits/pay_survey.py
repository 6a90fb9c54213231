"""A pay survey. Both learn each group's mean, deviation and quartiles over the two employers.

A group of fewer than `least` people shows zeros. The groups' sizes stay secret. A party knows its
own pay, so the figures of a group that is nearly all its own tell it much about the others.

gcmpc run circuits/pay_survey.py --local --set least=3 --input a.pay=[52,61,48,75] \
    --input a.group=[0,0,1,1] --input b.pay=[58,44,90,66] --input b.group=[0,1,0,0]
"""

import numpy as np

import gcmpc
from gcmpc import Circuit, UInt


def pay_survey(c: Circuit, a_rows: int = 4, b_rows: int = 4, groups: int = 2, least: int = 5):
    def column(name, bits):
        sides = (("a", a_rows), ("b", b_rows))
        return np.concatenate([c.input(f"{r}.{name}", UInt(bits), r, rows) for r, rows in sides])

    pay, group = column("pay", 24), column("group", groups.bit_length())
    member = group == np.arange(groups)[:, None]
    member &= member.sum(axis=1, keepdims=True) >= least
    c.output("mean", pay.mean(axis=1, where=member))
    c.output("deviation", pay.std(axis=1, where=member))
    c.output("quartiles", gcmpc.quantile(pay, [0.25, 0.5, 0.75], axis=1, where=member).T)
