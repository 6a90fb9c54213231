"""A request's way through the trees, and the ranking of its sums, each in one round trip.

`Forest.sums` sends less for each row. But it takes a round for each level, and trusts the peer.
"""

from functools import cache, reduce
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Bit, Circuit, Int, UInt, elementwise, stack, where
from gcmpc.circuit.compile.netlist import Netlist, Word
from gcmpc.circuit.compile.plan import Plan
from gcmpc.forest.blind import Bins
from gcmpc.forest.routing import Forest
from gcmpc.forest.splits import PackedSplit
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.ring import Bits
from gcmpc.roles import Role, other
from gcmpc.service.checked import OtStock, SettledOts


class Paths:
    """A row has a bit for each inner node, and then for each bin of the blind splits.

    A party's *slots* are those of the bits that its own cells give. A blind party's are its bins.
    Its peer's are all the nodes, with 0 at those of others, since a blind party may not count them.
    """

    def __init__(self, forest: Forest, role: Role) -> None:
        trees, bins = [*chain(*forest.by_output)], Bins(forest.blind)
        inner = [(at, node) for at, tree in enumerate(trees) for node in tree.inner]
        leaves = [(at, node) for at, tree in enumerate(trees) for node in tree.leaves]
        splits = [trees[at].splits.get(node) for at, node in inner]
        self._bins, self._role = bins, role
        self.nodes, self.leaves, self.bins = len(inner), len(leaves), bins.count
        self._is_own = np.array([split is not None for split in splits], np.bool_)
        self._places = np.array([s.place for s in splits if isinstance(s, PackedSplit)], np.intp)
        #: Where each party's slots are among a row's bits.
        self.slots = {
            party: self.nodes + np.arange(bins.count)[bins.bins_of(party)]
            if party in bins.shapes
            else np.flatnonzero((self._is_own == (party == role)) | bool(bins.shapes))
            for party in (role, other(role))
        }
        # As (depth + 1, leaves): the nodes above each leaf, and whether its rows fail there. The
        # place past the nodes, which also fills a short path, says whether the row was found.
        place = {node: at for at, node in enumerate(inner)}
        ups = range(1, max(tree.depth for tree in trees) + 2)
        self._above = [[place.get((at, n >> up), len(inner)) for at, n in leaves] for up in ups]
        fails = [[n >> up > 0 and n >> up - 1 & 1 == 1 for _, n in leaves] for up in ups]
        self._ways = np.array(self._above) + (self.nodes + 1) * np.array(fails)
        self._plan = cache(self._circuit)
        if bins.count:
            choices = bins.unpacked(np.concatenate([tree.choices for tree in trees])).T
            packed = np.packbits(np.pad(choices, [(0, 0), (0, -self.nodes % 128)]), axis=1)
            strings = np.ascontiguousarray(packed).view(np.uint64).reshape(bins.count, -1, 1, 2)
            #: For each bin, shares of the nodes at which it passes, as `xor_product` takes them.
            self._strings = np.ascontiguousarray(strings.swapaxes(0, 1))

    def own_slots(self, answers: NDArray[Any]) -> NDArray[Any]:
        """As (slots, rows), from this party's splits' answers. The rows may be packed by eight."""
        if self._role in self._bins.shapes:
            return self._bins.members(self._role, answers)
        nodes = np.zeros((self.nodes, answers.shape[1]), answers.dtype)
        nodes[self._is_own] = answers[self._places]
        return nodes[self.slots[self._role]]

    def reach(
        self, stock: OtStock, slots: dict[Role, Bits], matched: Bits, values: Arithmetic
    ) -> Arithmetic:
        """As (lines, leaves, rows): the `values` of the leaves that a row reaches, and else 0.

        It takes XOR shares of the parties' slots and of `matched`. A miss reaches no leaf.
        """
        rows, partner = len(matched), other(stock.client)
        bits = np.zeros((self.nodes + self.bins, rows), np.bool_)
        for party, shares in slots.items():
            bits[self.slots[party]] ^= shares
        passes, members = np.split(bits, [self.nodes])
        if self.bins:
            passes ^= self._blind_passes(stock, members)
        passes = np.concatenate([passes, matched[None]])
        # The circuit gives x, a leaf's bit under the partner's random y, which is known early.
        # So y·v need not wait for it, and (x ⊕ y)·v = y·v + x·(v − 2·y·v).
        masks = stock.random(partner, (self.leaves, rows))
        masked = stock.product(masks, values[..., None])
        own = np.concatenate([passes, ~passes, masks.bits]).reshape(-1, 1).astype(np.uint8)
        plan, inputs = self._plan(rows), {"a": own}
        colours, labels, delta = stock.garble(plan, stock.settle(stock.client, passes), inputs)
        x = stock.decode(plan, colours).reshape(self.leaves, rows) != 0
        wires = SettledOts(stock.client, labels, x, delta)  # a wire's two labels are a transfer
        return masked + stock.product(wires, values[..., None] - masked - masked)

    def _blind_passes(self, stock: OtStock, members: Bits) -> Bits:
        """Shares of (nodes, rows), from shares of the rows' bins.

        The client must have its share before it speaks. So it takes the partner's strings by
        random choices, and then tells the partner how its own bits differ from those.
        """
        runtime, partner = stock.runtime, other(stock.client)
        partners, masks = stock.settle(partner, members), stock.random(stock.client, members.shape)
        shares = stock.xor_product(masks, self._strings)
        shares ^= stock.xor_product(partners, self._strings)
        told = runtime.reveal(runtime.boolean(members ^ masks.bits), partner)
        own = members if told is None else told
        shares ^= np.bitwise_xor.reduce(self._strings * own[..., None], axis=1)
        by_row = np.ascontiguousarray(shares.swapaxes(0, 1)).view(np.uint8)
        bits = np.unpackbits(by_row.reshape(len(by_row), -1), axis=1, count=self.nodes)
        return bits.T.astype(np.bool_)

    def _circuit(self, rows: int) -> Plan:
        """The partner gives its shares, their negations and its masks. The client has shares."""
        c, bits = Circuit(), self.nodes + 1
        a = c.input("a", Bit, owner="a", shape=(2 * bits + self.leaves, rows))
        b = c.input("b", Bit, owner="b", shape=(bits, rows))
        shares = [*(a[ways] for ways in self._ways), *(b[above] for above in self._above)]
        c.output("reached", elementwise(_masked_path, [a[2 * bits :], *shares])[0], to="b")
        return c.plan()


def _masked_path(net: Netlist, words: list[Word]) -> list[Word]:
    """A whole path as one recipe, whose tables are then one message."""
    mask, *shares = chain(*words)
    steps = map(net.xor, shares, shares[len(shares) // 2 :])
    return [[net.xor(reduce(net.and_, steps), mask)]]


def ranked(stock: OtStock, values: Arithmetic, count: int, to: str) -> NDArray[np.intp] | None:
    """As `reasons.largest`, for the client, in one round trip and on checked transfers."""
    c, own = _ranking(*values.shape, values.bits, count), values.share & values.ring.mask
    digits = own[..., None] >> np.arange(values.bits, dtype=own.dtype) & 1 != 0
    words = c.encode_inputs({"a": own}, "a")
    colours, *_ = stock.garble(c.plan(), stock.settle(stock.client, digits), words)
    places = c.decode_outputs({"places": stock.decode(c.plan(), colours)})["places"]
    return places.astype(np.intp) if stock.is_client else None


@cache
def _ranking(lines: int, rows: int, bits: int, count: int) -> Circuit:
    c = Circuit()
    a, b = (c.input(side, UInt(bits), owner=side, shape=(lines, rows)) for side in "ab")
    values = (a + b).wrap(Int(bits))
    places = [values.argmax(axis=0)]
    while len(places) < count:
        values = where(places[-1] == np.arange(lines)[:, None], -(1 << bits - 1), values)
        places.append(values.argmax(axis=0))
    c.output("places", stack(places), to="b")
    return c
