"""Methods B and C of Miyajima, Shigei, Miyajima and Shiratori, "Proposal of BP learning with IoT
using Secure Multiparty Computation". THE SCHEME IS NOT PRIVATE: see `LEAK`.

Inputs and weights are products of Q real shares, and targets are sums.

Departures from the printed text, without which its results do not come out:

- Equation 4 gets the factor h_s. Equations 20 and 21, and the split of h, are sums.
- T counts epochs, and the error is checked once an epoch, without the factor 1/2 of equation 3.
- A refresh moves from one bounded set of factors to another, since independent factors would
  make the shares drift until they overflow.

Departures that change no result: server 0 deals the first weights, names the rows of many updates
in one message, and multiplies p1 and p2 by α before it sends them.
"""

LEAK = (
    "The scheme paper is not private. Server 0 can recover every row, label, weight and answer, "
    "and any other server can read the labels, and the inputs up to a scale. "
    "Use it on public data only; the scheme additive keeps these secret."
)
