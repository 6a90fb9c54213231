import os
import random
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

import gcmpc
from gcmpc.errors import InputError, PeerError, ProtocolError
from gcmpc.joining.sql import job
from gcmpc.joining.totals import Total
from gcmpc.table import as_table
from tests.joining.support import (
    QUESTIONS,
    SEVEN_DAYS,
    assert_same,
    plain,
    prepared,
    secure,
    tables,
)
from tests.support import run_sessions

EXACT = {"exact": True, "min_count": 0, "max_rows_per_id": 3}
OTHERS = [
    "SELECT COUNT(*), COUNT(paid), SUM(billed), AVG(items) FROM a, b WHERE a.id = b.id",
    "SELECT arm, COUNT(*) FROM a WHERE NOT EXISTS (FROM b"
    " WHERE b.id = a.id AND items > 1) GROUP BY 1",
    "SELECT COUNT(*), SUM(billed) FROM a LEFT JOIN b USING (id) WHERE b.id IS NULL",
    "SELECT COALESCE(region, 'none') r, COUNT(*), SUM(billed) FROM a LEFT"
    " JOIN b USING (id) GROUP BY r",
    "SELECT campaign, region, COUNT(*), SUM(paid - billed) FROM a LEFT"
    f" JOIN b ON a.id = b.id AND {SEVEN_DAYS}"
    " GROUP BY ALL",
    "SELECT region, COUNT(a.id), SUM(COALESCE(billed, 5)) FROM a RIGHT"
    " JOIN b ON a.id = b.id AND items > 1 GROUP BY 1",
    "SELECT region, COUNT(*) FROM a LEFT JOIN b ON a.id = b.id AND billed > 10 GROUP BY 1",
    "SELECT AVG(CASE WHEN EXISTS (SELECT 1 FROM b"
    " WHERE b.id = a.id AND paid > billed) THEN 1 ELSE 0 END) FROM a",
    "SELECT a.day, COUNT(*) FILTER (WHERE area = region) AS same FROM a"
    " JOIN b USING (id) GROUP BY a.day"
    " HAVING COUNT(*) > 1 ORDER BY same DESC, a.day LIMIT 3",
    "SELECT area, region, QUANTILE_CONT(billed, 0.35), QUANTILE_DISC(billed, 0.9), MEDIAN(arm)"
    " FROM a JOIN b USING (id) GROUP BY ALL",
    "SELECT ROUND(100 * SUM(paid) / COUNT(*), 1), SUM(billed * items) / 2 FROM a x"
    " JOIN b y USING (id)"
    " WHERE x.day < y.day OR GREATEST(paid, billed) - 3 > ABS(billed - paid) / 4",
    "SELECT campaign, COUNT(*) FROM a SEMI"
    " JOIN b ON a.id = b.id AND b.day - a.day IN (1, 2, 3) GROUP BY 1",
    "SELECT COUNT(*) FROM a WHERE id IN (SELECT id FROM b GROUP BY id HAVING SUM(paid) > 30)",
    "SELECT SUM(paid), MEDIAN(paid), COUNT(*) FROM a JOIN b USING (id) WHERE billed > 1000",
    "SELECT campaign, COUNT(DISTINCT CASE WHEN paid > 30 THEN b.id END) FROM (SELECT *"
    " FROM a QUALIFY"
    " row_number() OVER (PARTITION BY id ORDER BY day, billed) = 1) a JOIN b USING (id) GROUP BY 1",
    "WITH seen AS (SELECT id, arm FROM a), a AS (SELECT * FROM seen WHERE arm = 1)"
    " SELECT COUNT(*) FROM seen JOIN b USING (id)",
    'SELECT a."Day", COUNT(DISTINCT "id") FROM a JOIN b USING (id) GROUP BY a.day'
    " ORDER BY day DESC LIMIT 3",
    "SELECT COUNT(*) FROM (SELECT * FROM a UNION SELECT * FROM a) JOIN b USING (id)",
    "SELECT arm + 1 AS arm, COUNT(*) FROM a JOIN b ON a.id = b.id / 1 GROUP BY arm HAVING arm > 0",
    "SELECT -arm AS arm, COUNT(*) FROM a JOIN b USING (id) GROUP BY arm ORDER BY arm + 0 LIMIT 1",
    "SELECT arm, SUM(paid) AS paid, COUNT(*) n, n * 2 AS m FROM a JOIN b USING (id) GROUP BY arm"
    " HAVING m > 2 AND SUM(paid) <> n ORDER BY -m, arm LIMIT 1",
]


@pytest.mark.parametrize(
    "sql", [*QUESTIONS.values(), *OTHERS], ids=[*QUESTIONS, *map(str, range(len(OTHERS)))]
)
def test_an_exact_result_is_duckdbs_on_both_tables(sql):
    a, b = tables()
    (ours,), (theirs,) = secure([sql], a, b, **EXACT)
    assert ours == theirs
    assert_same(ours.rows, plain(sql, a, b), sql)


def generated(draw):
    """A query from most of what the language has."""

    def number(*roles):
        columns = {"a": ["a.billed", "a.arm * 20", "-a.billed"], "b": ["b.paid", "b.items * 9.5"]}
        return draw.choice(columns[draw.choice(roles)])

    def across():
        x, y = number("a"), number("b")
        forms = ["{} + {}", "{} - {} / 4", "COALESCE({}, {})", "LEAST({}, {})", "ABS({} - {})"]
        return draw.choice([*forms, f"CASE WHEN {condition()} THEN {{}} ELSE {{}} END"]).format(
            x, y
        )

    def condition():
        sign = draw.choice(["<", "<=", "=", "<>", ">", ">="])
        simple = [
            f"{number('a')} {sign} {number('b')}",
            f"b.day {sign} a.day + {draw.randrange(5)}",
            f"b.day - a.day {sign} 3",
            f"a.day {sign} b.day - INTERVAL 36 HOUR",
            "a.area IS DISTINCT FROM b.region",
            f"{number('a', 'b')} {sign} 19",
            f"{number('a', 'b')} IS NULL",
        ]
        x, y = draw.sample(simple, 2)
        return draw.choice([x, x, f"NOT ({x})", f"({x} OR {y})", f"NOT ({x} AND {y})"])

    on, kind = f"a.id = b.id{f' AND {condition()}' * draw.randrange(2)}", draw.randrange(5)
    groups = draw.sample(
        ["a.campaign", "a.arm", "b.region"][: 3 if kind < 3 else 2], draw.randrange(3)
    )
    if kind < 3:
        rows = (
            f"a {'LEFT ' * (kind == 0)}JOIN b ON {on}{f' WHERE {condition()}' * draw.randrange(2)}"
        )
        values = [number("a"), number("b"), across()]
    else:
        rows = f"a WHERE {'NOT ' * (kind == 3)}EXISTS (SELECT 1 FROM b WHERE {on})"
        values = [number("a")]
    totals = [f"{name}({draw.choice(values)})" for name in draw.sample(["SUM", "AVG", "COUNT"], 2)]
    totals.append(draw.choice(["COUNT(*)", "COUNT(DISTINCT a.id)", f"MEDIAN({number('a')})"]))
    return f"SELECT {', '.join(groups + totals)} FROM {rows}" + " GROUP BY ALL" * bool(groups)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("GCMPC_QUERIES", 16))))
def test_a_generated_query_is_duckdbs(seed):
    (a, b), sql = tables(seed, people=8, most=2), generated(random.Random(seed))
    a["id"][-1] = b["id"][-1] = None
    (ours,), _ = secure([sql], a, b, **EXACT | {"max_rows_per_id": 2})
    assert_same(ours.rows, plain(sql, a, b), sql)


def test_times_and_identifiers_as_people_write_them():
    noon = datetime(2026, 3, 1, 12)
    a = {"id": ["Ann@x.org", "ann@x.org", "bo@x.org"], "seen": [noon, noon, noon + timedelta(1)]}
    b = {"id": ["ANN@x.org", "Bo@x.org"], "bought": [noon + timedelta(hours=5), noon]}
    sql = """SELECT n, COUNT(*) FROM (SELECT id, COUNT(*) n, MIN(seen) seen FROM a GROUP BY id) a
        JOIN b USING (id) WHERE bought - seen BETWEEN INTERVAL 0 HOUR AND INTERVAL 6 HOUR
        GROUP BY n"""
    assert secure([sql], a, b, **EXACT)[0][0].rows == [[2, 1]]


def test_a_small_group_is_left_out_and_its_name_is_not_sent(caplog):
    a = {"id": range(12), "kind": ["common"] * 10 + ["rare disease"] * 2}
    sql = "SELECT kind, COUNT(*) FROM a JOIN b USING (id) GROUP BY kind"

    def party(table):
        return lambda s: (gcmpc.query(s, table, sql, exact=True, to="b"), b"".join(s.channel.sent))

    (nothing, sent), (found, _) = run_sessions(party(a), party({"id": range(12)}), record=True)
    assert (nothing, found.rows) == (None, [["common", 10]])
    assert b"rare" not in sent
    assert "fewer than 10 identifiers is left out" in caplog.text


@pytest.mark.parametrize("name", ["[", "[]", "7", '["\\ud800"]'])
def test_a_malformed_name_of_a_group_is_the_peers_fault(name, monkeypatch):
    monkeypatch.setattr(job, "total_up", lambda *_: [Total({"a": name}, (0, 0), [1])])
    with pytest.raises(ProtocolError, match="named other groups"):
        secure([QUESTIONS["reach"]], *tables(), **EXACT)


def test_lengths_show_no_match_no_filter_and_no_repeat():
    def lengths(a, b):
        def party(table):
            options = {"bound": {"paid": (0, 9)}, "max_rows_per_id": 2, "max_groups": 4}
            return lambda s: (gcmpc.query(s, table, sql, **options), s.channel.lengths)[1]

        return run_sessions(party(a), party(b), record=True)

    sql = """SELECT g, SUM(paid) AS paid FROM a JOIN b ON a.id = b.id AND a.x < paid
        WHERE a.x > 0 GROUP BY g"""
    one = {"id": range(6), "g": list("abcabc"), "x": [1] * 6}, {"id": range(7), "paid": [3] * 7}
    other = {"id": [1] * 6, "g": ["long"] * 6, "x": [-0.5] * 6}, {"id": [9] * 7, "paid": [0.1] * 7}
    assert lengths(*one) == lengths(*other)


JOINED = "FROM a JOIN b USING (id)"


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        (
            "SELECT COUNT(*) FROM a JOIN b ON a.id = b.id OR a.area = b.region",
            "several identifiers",
        ),
        (f"SELECT *\n{JOINED}", "single rows"),
        (
            f"SELECT arm,\n  billed, COUNT(*) {JOINED} GROUP BY arm",
            r"billed` \(line 2, column 3\) would show",
        ),
        (f"SELECT SUM(*) {JOINED}", "one value"),
        (f"SELECT COUNT(arm, paid) {JOINED}", "one value"),
        (f"SELECT COUNT(*) {JOINED} ORDER BY 2", "no column of the result"),
        (f"SELECT QUANTILE_CONT(paid, 1e-999999999) {JOINED}", "no plain share"),
        (f"SELECT COUNT(*) {JOINED} WHERE area = randstr(9, 1)", "not supported"),
        (f"SELECT COUNT(*) {JOINED} WHERE area = [area, area]::TEXT", "not supported"),
        (f"SELECT COUNT(*) {JOINED} WHERE rank() OVER (ORDER BY billed) < paid", "window"),
        (f"SELECT SUM({'NULLIF(' * 18}billed + paid{', 1)' * 18}) {JOINED}", "parts"),
        ("SELECT COUNT(*) FROM a WHERE (id, day) IN (SELECT id, day FROM b)", "one by one"),
        ("SELECT COUNT(*) FROM (a x JOIN a y USING (arm)) t JOIN b USING (id)", "outside a SELECT"),
        ("SELECT COUNT(*) FROM ((FROM a) LIMIT 2) t JOIN b USING (id)", "outside a SELECT"),
        (f"SELECT MAX(paid) {JOINED}", "not supported over both"),
        (f"SELECT COUNT(DISTINCT paid) {JOINED}", "something else than the identifier"),
        (f"SELECT SUM(paid / billed) {JOINED}", r"write x / y > 2"),
        (f"SELECT SUM(COUNT(*)) OVER () {JOINED}", "window"),
        (f"SELECT paid > billed, COUNT(*) {JOINED} GROUP BY 1", "neither party knows"),
        ("SELECT COUNT(*) FROM a", "two sources"),
        ("SELECT COUNT(*) FROM a, b", "does not join"),
        ("SELECT COUNT(*) FROM a FULL JOIN b USING (id)", "kind of join"),
        (f"SELECT COUNT(*) FROM (SELECT id {JOINED})", "reads both tables"),
        ("SELECT COUNT(*) FROM a WHERE id NOT IN (SELECT id FROM b)", "NOT EXISTS"),
        ("SELECT COUNT(*) FROM a JOIN 'b.csv' b USING (id)", "no table of a party"),
        ("SELECT COUNT(*) FROM a JOIN read_csv('b.csv') b USING (id)", "not supported"),
        (f"SELECT COUNT(*) {JOINED} WHERE area = getenv('HOME')", "not supported"),
        (f"SELECT COUNT(*) {JOINED} WHERE area = current_setting('threads')", "not supported"),
        (f"SELECT COUNT(*) {JOINED} WHERE arm < random()", "not supported"),
        (f"LOAD json; SELECT COUNT(*) {JOINED}", "not one SELECT"),
        ("COPY a TO 'a.csv'", "not one SELECT"),
        (f"SELECT COUNT(*) {JOINED} WHERE", "the query fails"),
        (f"SELECT SUM(a.biled) {JOINED}", "no column of party a"),
        (f"SELECT SUM(area) {JOINED}", "no number"),
        (f"SELECT {'(' * 30}COUNT(*){')' * 30} {JOINED}", "brackets"),
        (f"SELECT COUNT(*){' + 1' * 200} {JOINED}", "levels deep"),
        (f"SELECT COUNT(*) {JOINED} -- {'x' * 20_000}", "characters"),
        (
            "WITH t0 AS (FROM a), "
            + ", ".join(f"t{i + 1} AS (FROM t{i} UNION FROM t{i})" for i in range(30))
            + " SELECT COUNT(*) FROM t30 JOIN b USING (id)",
            "parts",
        ),
    ],
)
def test_what_is_not_supported_is_refused_without_the_peer(sql, problem):
    with pytest.raises(InputError, match=problem):
        gcmpc.query(SimpleNamespace(role="a"), tables()[0], sql, exact=True)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("SELECT * FROM a LIMIT 5", "push out"),
        ("SELECT id FROM a WHERE billed > (SELECT AVG(billed) FROM a)", "depend on another's"),
        ("SELECT MIN(id) AS id FROM a GROUP BY arm", "as it is"),
        ("SELECT id, SUM(billed) OVER (PARTITION BY arm) AS x FROM a", "mixes people"),
        ("SELECT x.id FROM a x JOIN a y ON x.arm = y.arm", "combines rows"),
        ("SELECT id, replace(area, 'e', 'eeee') AS x FROM a", "longer"),
        ("SELECT id, area::BLOB::BIT::TEXT AS x FROM a", "no cast to a number"),
        ("SELECT (SELECT MAX(id) FROM a) AS id", "combines rows"),
        ("SELECT id % 2 AS k, k AS id FROM a", "no column of the table itself"),
    ],
)
def test_noise_is_refused_where_one_persons_rows_change_anothers(source, problem):
    sql = f"SELECT COUNT(*) FROM ({source}) a JOIN b USING (id)"
    with pytest.raises(InputError, match=f"{problem}(.|\n)*both give --exact"):
        gcmpc.query(SimpleNamespace(role="a"), tables()[0], sql)


def test_a_day_is_not_taken_for_the_person():
    sql = "SELECT COUNT(*) FROM a JOIN b ON a.arm = b.items AND a.id = b.id"
    with pytest.raises(InputError, match="taken for the identifier"):
        gcmpc.query(SimpleNamespace(role="a"), tables()[0], sql)


def test_no_filter_makes_that_refusal_hang_on_one_person():
    sql = """SELECT COUNT(*) FROM (FROM a WHERE id = 0) a JOIN b ON a.id = b.id AND a.x = b.x"""
    table = {"id": [0] * 5 + [1, 2, 3], "x": range(8)}
    assert prepared(table, sql).shape.rows == 8


def test_noise_is_refused_where_people_share_an_identifier():
    sql = "SELECT COUNT(*) FROM a JOIN b ON {} = b.id"
    table = as_table({"id": ["ann", "al"]})
    prepared(table, sql.format("md5(lower(trim(a.id)))"))
    with pytest.raises(InputError, match="one identifier to several people"):
        prepared(table, sql.format("left(a.id, 1)"))


def test_identifiers_keep_their_zeros_in_any_sub_query_and_names_may_have_accents():
    a, b = {"id": ["007", "008", "9"], "Âge": [30, 40, 50]}, {"id": ["007", "8", "9"]}
    sql = "SELECT SUM(Âge) FROM (SELECT id, Âge FROM a LIMIT 3) JOIN b USING (id)"
    assert secure([sql], a, b, **EXACT)[0][0].rows == [[80]]


def test_a_product_of_very_many_factors_is_refused():
    sql = f"SELECT SUM({' * '.join(['billed * paid'] * 20)}) {JOINED}"
    with pytest.raises(InputError, match="too many factors"):
        secure([sql], *tables(), **EXACT)


def test_an_exact_query_stops_at_too_many_rows_and_the_peer_hears_only_the_kind():
    a, b = tables()
    options = EXACT | {"max_rows_per_id": 2}
    own, peers = run_sessions(
        lambda s: gcmpc.query(s, a, QUESTIONS["seven days"], **options),
        lambda s: gcmpc.query(s, b, QUESTIONS["seven days"], **EXACT),
        errors=True,
    )
    assert "--max-rows-per-id 3" in own.hint
    assert (type(peers), "identifiers" in peers.message) == (PeerError, False)


def test_another_query_or_a_name_that_both_have_stops_both():
    a, b = tables()
    sql = f"SELECT day, COUNT(*) {JOINED} GROUP BY day"
    for theirs, problem in (sql, "column of both tables"), (QUESTIONS["shared"], "--sql is"):
        for error in run_sessions(
            lambda s: gcmpc.query(s, a, sql, exact=True),
            lambda s, theirs=theirs: gcmpc.query(s, b, theirs, exact=True),
            errors=True,
        ):
            assert problem in error.message


def test_a_formula_that_failed_is_no_null():
    table = {"id": [1, 2], "paid": ["5", "#REF!"]}
    with pytest.raises(InputError, match="#REF!"):
        gcmpc.query(SimpleNamespace(role="b"), table, f"SELECT SUM(paid) {JOINED}", exact=True)
