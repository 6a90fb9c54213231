import random
from decimal import Decimal
from fractions import Fraction

import msgspec
import pytest

from gcmpc.errors import InputError, PeerError, ProtocolError
from gcmpc.joining import Group, grouped, join, match, totals
from gcmpc.joining.grouped import Join, as_groups
from gcmpc.joining.settings import TotalsSettings
from gcmpc.mpc import Runtime
from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from gcmpc.vertical.site import Site
from tests.matching.support import OnThreads, looks_uniform
from tests.support import run_sessions

pytestmark = pytest.mark.usefixtures("small_buckets")


def party(data, **options):
    return lambda session: (
        join(session, data, **{"ids": "id", "exact": True} | options),
        session.channel,
    )


def run(a, b):
    return run_sessions(a, b, record=True)


def views(rows=600, seed=0):
    draw = random.Random(seed)
    return {
        "id": list(range(rows)),
        "ad": [f"ad {int(draw.random() ** 3 * 40)}" for _ in range(rows)],
        "cost": [draw.gauss(0, 1e6) for _ in range(rows)],
    }


def sales(rows=700, seed=1):
    draw = random.Random(seed)
    amounts = [f"{draw.randrange(-5000, 9000) / 100:.2f}" for _ in range(rows)]
    return {
        "id": [draw.randrange(200, 900) for _ in range(rows)],
        "paid": [draw.choice([amount, amount, ""]) for amount in amounts],
        "items": [draw.randrange(5) for _ in range(rows)],
    }


def expected(ads, shop, min_count):
    groups = []
    for name in sorted(set(ads["ad"])):
        ids = {i for i, ad in zip(ads["id"], ads["ad"], strict=True) if ad == name} & {*shop["id"]}
        sums = {
            column: sum(
                Fraction(str(value or 0))
                for i, value in zip(table["id"], table[column], strict=True)
                if i in ids
            )
            for table, column in [(ads, "cost"), (shop, "paid"), (shop, "items")]
        }
        shown = len(ids) >= min_count
        groups.append(
            Group(name, len(ids), sums) if shown else Group(name, None, dict.fromkeys(sums))
        )
    return groups


@pytest.mark.parametrize(("order", "min_count", "large"), [(1, 10, 650), (-1, 0, 650), (1, 3, 700)])
def test_counts_and_sums_are_those_of_the_plain_join(order, min_count, large, monkeypatch):
    monkeypatch.setattr(grouped, "ALWAYS_WIDE_ROWS", large)
    a = party(views(), by="ad", sum="cost", min_count=min_count, wide=large < 700)
    b = party(sales(), sum=["paid", "items"], min_count=min_count)
    for groups, _ in run(*[a, b][::order]):
        assert groups == expected(views(), sales(), min_count)


def test_workers_take_the_buckets():
    site = type("Threads", (OnThreads, Site), {})()
    exact = TotalsSettings(exact=True)

    def side(data, *columns):
        return lambda s: (
            as_groups(Join(as_table(data), Key(("id",)), exact, *columns).run(s, site)),
            s.channel,
        )

    (groups, _), _ = run(side(views(), "ad", ["cost"]), side(sales(), None, ["paid", "items"]))
    assert groups == expected(views(), sales(), 10)


@pytest.mark.parametrize(
    ("a", "b", "count"),
    [([1], [1], 1), ([1], [2], 0), ([1, 2, 2, 3], [3, 2, 1], 3), ([7, 7], range(300), 1)],
)
def test_without_groups_both_may_repeat_and_equal_names_are_marked(a, b, count):
    tables = [{"id": list(ids), "x": [-1.5] * len(ids)} for ids in (a, b)]
    sums = {"a:x": -1.5 * sum(i in b for i in a), "b:x": -1.5 * sum(i in a for i in b)}
    for groups, _ in run(*(party(table, sum="x", min_count=0) for table in tables)):
        assert groups == [Group(None, count, sums)]


def test_a_group_shows_from_the_least_count_on_and_numbers_come_in_order(monkeypatch):
    monkeypatch.setattr(totals, "_BATCH_WORDS", 3)
    table = {"id": range(10), "g": ["10"] * 4 + ["9"] * 3 + [""] * 2 + ["100"]}
    (groups, _), _ = run(party(table, by="g", min_count=3), party(table, min_count=3))
    assert [(g.group, g.count) for g in groups] == [("", None), ("9", 3), ("10", 4), ("100", None)]


def test_none_in_common_hides_all_and_says_what_to_check(caplog):
    (groups, _), _ = run(party({"id": ["007"]}), party({"id": ["7"]}))
    assert groups == [Group(None, None, {})]
    assert "--id-match" in caplog.text


def test_match_takes_a_key_of_several_columns_and_may_find_nothing():
    a, b = {"x": [1, 1, 2], "y": ["07", "8", "7"]}, {"p": [2, 1], "q": [8, 7]}
    for rule, rows in ("number", ([0], [1])), ("folded", ([], [])):
        assert rows == run_sessions(
            lambda s, rule=rule: match(s, a, ids=["x", "y"], id_match=rule).tolist(),
            lambda s, rule=rule: match(s, b, ids=["p", "q"], id_match=rule).tolist(),
        )


@pytest.mark.parametrize(
    ("a", "b", "problem"),
    [
        ({"by": "g"}, {"by": "g"}, "both parties give --by"),
        ({"min_count": 3}, {}, "--min-count is"),
        ({"to": "a"}, {}, "--to is"),
        ({"id_match": "exact"}, {}, "--id-match is"),
    ],
)
def test_a_disagreement_stops_both(a, b, problem):
    table = {"id": [1], "g": ["x"]}
    for error in run_sessions(party(table, **a), party(table, **b), errors=True):
        assert isinstance(error, PeerError)
        assert problem in error.message


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"by": "g"}, "repeats"),
        ({"sum": "g"}, "must hold numbers"),
        ({"sum": [1.5, 2]}, "must name columns"),
        ({"min_count": -1}, "--min-count cannot be"),
        ({"to": "me"}, "--to cannot be"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(options, problem):
    with pytest.raises(InputError, match=problem):
        join(None, {"id": [1, 1], "g": ["x", "y"]}, ids="id", exact=True, **options)


def test_names_that_do_not_fit_the_announcement_are_refused():
    def breaker(session):
        wrong = msgspec.msgpack.encode({"groups": [], "columns": ["x"]})
        session.channel.tamper = lambda index, data: wrong if index == 2 else data
        return join(session, {"id": [1]}, ids="id", exact=True)

    error, _ = run_sessions(party({"id": [1]}), breaker, record=True, errors=True)
    assert isinstance(error, ProtocolError)


@pytest.fixture
def opened(monkeypatch):
    """Each role's shares that enter the last circuit, and what leaves it."""
    seen, original = {}, Runtime.run

    def spy(self, circuit, inputs):
        outputs = original(self, circuit, inputs)
        seen[self.me] = inputs["words"].share, {n: x for n, x in outputs.items() if "total" in n}
        return outputs

    monkeypatch.setattr(Runtime, "run", spy)
    return seen


def test_a_party_without_the_result_gets_no_name_and_no_total(opened):
    a = party(views(50), by="ad", sum="cost", to="a", min_count=0)
    (groups, _), (nothing, channel) = run(a, party(views(50), sum="id", to="a", min_count=0))
    assert (groups[0].sums.keys(), nothing, opened["b"][1]) == ({"cost", "id"}, None, {})
    assert not any(word in b"".join(channel.received) for word in (b"\xa4ad 0", b"\xa4cost"))
    assert looks_uniform(opened["b"][0])


def test_a_small_groups_totals_never_leave_the_circuit(opened):
    table = {"id": range(12), "g": ["big"] * 10 + ["small"] * 2, "x": [Decimal("1e-9")] * 12}
    run(party(table, by="g"), party(table, sum="x"))
    for _, outputs in opened.values():
        assert [total.tolist() for total in outputs.values()] == [
            [10, 0],
            [10 ** (36 - 8), 0],
        ]


def test_lengths_show_neither_matches_nor_repeats_nor_decimals():
    def lengths(ids, amount, groups):
        a = party({"id": range(300), "g": groups}, by="g")
        b = party({"id": ids, "x": [amount] * len(ids)}, sum="x")
        return [channel.lengths for _, channel in run(a, b)]

    one = lengths(list(range(400)), 5, list("abc") * 100)
    assert one == lengths([1000] * 400, -1e-9, list("a" * 298 + "bc"))


@pytest.mark.parametrize("amount", [1e-7, 10**13])
def test_amounts_never_make_a_large_job_wide_unasked(amount, monkeypatch):
    monkeypatch.setattr(grouped, "ALWAYS_WIDE_ROWS", 1)
    with pytest.raises(InputError, match="decimal places"):
        join(None, {"id": [1, 2], "x": [amount, 1]}, ids="id", sum="x", exact=True)
    small = party({"id": [1], "x": [amount]}, sum="x")
    own, peers = run_sessions(small, party({"id": [1, 2]}), errors=True)
    assert "--wide" in own.hint
    assert "decimal" not in peers.message


def test_a_group_needs_enough_people_and_not_enough_days():
    days = {"id": [*["ann"] * 10, *"bcdefghijk", *"bcd"], "day": [*range(10), *[0] * 10, 1, 1, 1]}
    groups = days | {"g": ["one customer"] * 10 + ["ten"] * 13}
    key = {"ids": ["id", "day"], "person": "id"}
    (found, _), _ = run(party(groups, by="g", **key), party(days, **key))
    assert [(g.group, g.count) for g in found] == [("one customer", None), ("ten", 13)]
    (found, _), _ = run(
        party(groups, by="g", **key),
        party(days | {"day": [1] * 10 + [0] * 9 + [5] + [1] * 3}, **key),
    )
    assert [g.count for g in found] == [None, None]


def test_a_key_of_several_columns_needs_its_person_and_one_hint_has_all():
    table = {"id": [1], "day": [2], "x": [7]}
    with pytest.raises(InputError, match=r"--person id if .* Give --bound x=0\.\.10 "):
        join(None, table, ids=["id", "day"], sum="x")
