"""A logistic score. Role b learns the probability that a's model gives its record.

Role a learns nothing. Each score is one equation in the weights, so `features` + 1 records give
the model away.

gcmpc run circuits/logistic_score.py --local --input weights=[0.5,-1.25,2] --input bias=-0.75 \
    --input record=[3,1.5,0.25]
"""

import gcmpc
from gcmpc import Circuit, Fixed


def logistic_score(c: Circuit, features: int = 3) -> None:
    number = Fixed(32, 16)
    weights = c.input("weights", number, owner="a", shape=(features,))
    bias = c.input("bias", number, owner="a")
    record = c.input("record", number, owner="b", shape=(features,))
    c.output("probability", gcmpc.sigmoid(weights @ record + bias), to="b")
