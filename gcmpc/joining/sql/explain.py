"""What a query would do, in words. It calls no peer."""

from typing import Any

from gcmpc.disclosure.bounds import with_margin
from gcmpc.joining.sql.job import Query, QueryShape
from gcmpc.joining.sql.syntax import text
from gcmpc.roles import ROLES, other

_KINDS = {
    "inner": "Each row of {0} pairs with the rows of {1} that have its identifier.",
    "left": "Each row of {0} pairs with the rows of {1} that have its identifier, or with NULLs.",
    "semi": "A row of {0} counts once if {1} has a row for it.",
    "anti": "A row of {0} counts if {1} has no row for it.",
    "mark": "Each row of {0} is marked by whether {1} has a row for it.",
}


def explanation(query: Query) -> dict[str, Any]:
    """The `plan`, `who_learns_what`, and by figure the expected `margins`."""
    statement, own = query.statement, query.shape
    alike = QueryShape(own.rows, own.rows_per_id, groups=1)
    plan = query.plan({query.role: own, other(query.role): alike})
    steps = []
    for role in ROLES:
        source, side = statement.sources[role], plan.sides[role]
        where = " AND ".join(map(text, source.filters))
        rows = f"at most {side.rows_per_id} rows" if side.rows_per_id else "all rows"
        how = f"keeps {rows} apart" if side.apart else f"adds up {rows}"
        steps.append(
            f"Party {role} reads {text(source.rows)}{f' where {where}' * bool(where)} in its own "
            f"DuckDB, and {how} for each {text(source.key)}."
        )
    steps.append(_KINDS[statement.kind].format(plan.owner.role, plan.helper.role))
    steps += [f"On shares: {text(node)}" for node in [*statement.on, *statement.where]]
    if statement.groups:
        steps.append(f"The groups are by {', '.join(map(text, statement.groups))}.")
    steps += [f"For each group, on shares: {text(node)}" for node in statement.aggregates]
    receivers = "Both parties get" if (to := plan.settings.to) == "both" else f"Party {to} gets"
    least = f" for each group of at least {plan.threshold:,} identifiers" if plan.threshold else ""
    learned = [
        "Each party learns the other's number of rows, its limit on an identifier's rows, and the "
        "types of its columns in the query. Neither learns which identifiers match.",
        f"{receivers} these aggregates{least}, before HAVING and LIMIT.",
    ]
    if (release := plan.release) is None:
        learned.append(
            "There is no noise, so the result can show single people's data. Each party also "
            "learns the other's number of groups."
        )
        return {"plan": steps, "who_learns_what": learned, "margins": None}
    learned.append(
        f"The noise hides one identifier's rows, with epsilon {release.epsilon.normalize():f} and "
        f"delta {release.delta:.2g}. The margins suppose that both have the same limit on rows."
    )
    margins = {}
    for node, aggregate in zip(statement.aggregates, query.aggregates.each, strict=True):
        at, name = aggregate.places[0], text(node)
        units = ["", ", times the group's rows", ", in rows of each range"]
        name += units[min(len(aggregate.places), 3) - 1]
        margins[name] = with_margin(0, plan.margin(at), whole=aggregate.is_count)[1]
    return {"plan": steps, "who_learns_what": learned, "margins": margins}
