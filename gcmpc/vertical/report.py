"""For a validator: a self-contained page on one party's model share, and a picture of the curves.

The page is built as a tree of elements, so no user's text can become markup.
"""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

from gcmpc.errors import printable
from gcmpc.forest.drawing import check_picture
from gcmpc.stored import FilePath, writing
from gcmpc.vertical.metrics.clear import CALIBRATION, CURVE_ROWS, LIFT, ROC, Metrics
from gcmpc.vertical.model_share import ModelShare

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse } td, th { padding: .2em .8em; border-bottom: 1px solid #ddd }
th { text-align: left } td, figcaption { overflow-wrap: anywhere }
figure { display: inline-block; vertical-align: top; margin: 0 1em 1em 0; width: 29em }
figcaption { font-weight: 600 } svg { width: 100%; font-size: 12px }
line { stroke: #888 } polyline { fill: none; stroke: #1f5fa8; stroke-width: 2 }
circle, rect { fill: #1f5fa8 } .worse { fill: #b5482a }
"""
_COMMON = (
    "All parties learned the settings, the classes' names, and the numbers of rows, columns and "
    "bins. None saw a cell of another's table."
)


def write(
    path: FilePath,
    model: ModelShare,
    learned: str,
    columns: Sequence[Mapping[str, Any]],
    evidence: Mapping[str, Sequence[tuple[str, float]]] | None = None,
    *,
    replace: bool = False,
) -> None:
    """`learned` is the learner's part of who learned what. `evidence` has each bin's weight."""
    title, audit = f"Model {model.identifier}, as party {model.role} sees it", model.audit
    body = [_tag("h1", title), _tag("p", f"It was trained on {model.rows:,} common rows.")]
    if audit:
        lines = (line.split(": ", 1) for line in audit.lines())
        body += [_tag("h2", "Record and settings"), _table(lines)]
    if columns:
        body += [_tag("h2", "Columns"), _table((c.values() for c in columns), columns[0])]
    if evidence:
        body += [_tag("h2", "Weights of evidence"), *(_bars(*item) for item in evidence.items())]
    body.append(_tag("h2", "Held-out rows"))
    nothing = _tag("p", "Only the label's holder has metrics, after a training with --holdout.")
    body += _validation(audit.holdout, audit.alone) if audit and audit.holdout else [nothing]
    common = f"All learned {'how many' if model.settings.get('hide_matches') else 'which'} rows"
    paired = f"{common} are common." if model.key else "Rows were paired by position."
    body += [_tag("h2", "Who learned what"), *(_tag("p", x) for x in (_COMMON, paired, learned))]
    policy = {"http-equiv": "Content-Security-Policy"}
    head = [
        _tag("meta", charset="utf-8"),
        _tag("meta", **policy, content="default-src 'none'; style-src 'unsafe-inline'"),
        _tag("title", title),
        style := _tag("style"),
    ]
    style.text = _STYLE
    page = _tag("html", _tag("head", *head), _tag("body", *body), lang="en")
    with writing(path, secret=True, replace=replace) as file:
        file.write(b"<!doctype html>\n" + tostring(page, "utf-8", "html"))


def _tag(name: str, *content: Element | str, **attributes: object) -> Element:
    element = Element(name, {key: str(value) for key, value in attributes.items()})
    element.extend(part for part in content if not isinstance(part, str))
    element.text = "".join(printable(part, 2000) for part in content if isinstance(part, str))
    return element


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _table(rows: Iterable[Iterable[object]], heading: Iterable[str] = ()) -> Element:
    head = _tag("tr", *(_tag("th", name.replace("_", " ")) for name in heading))
    return _tag("table", head, *(_tag("tr", *(_tag("td", _cell(x)) for x in row)) for row in rows))


def _figure(title: str, height: int, parts: Iterable[Element]) -> Element:
    picture = _tag("svg", *parts, viewBox=f"0 0 440 {height}", role="img")
    return _tag("figure", _tag("figcaption", title), picture)


def _bars(column: str, bins: Sequence[tuple[str, float]]) -> Element:
    scale = 100 / max([0.5, *(abs(woe) for _, woe in bins)])
    parts = [_tag("line", x1=335, x2=335, y1=0, y2=20 * len(bins))]
    for place, (name, woe) in enumerate(bins):
        top, left = 20 * place + 3, 335 + min(woe, 0) * scale
        bar = {"width": abs(woe) * scale, "height": 14, "class": "worse" if woe > 0 else ""}
        parts += [
            _tag("text", printable(name, 28), _tag("title", name), x=0, y=top + 11),
            _tag("text", f"{woe:+.2f}", x=195, y=top + 11),
            _tag("rect", x=left, y=top, **bar),
        ]
    return _figure(column, 20 * len(bins), parts)


def _validation(held: Metrics, alone: Metrics | None) -> Iterator[Element]:
    sets = {"together": held} | ({"alone": alone} if alone else {})
    names = (name for name in held.as_dict() if name != "curve")
    rows = ([name.replace("_", " "), *(getattr(m, name) for m in sets.values())] for name in names)
    yield _table(rows, ["", *sets])
    yield _tag("p", "Intervals are at 95%. The gain is the AUC's, over the holder's own columns.")
    yield from (_curve(*names, points) for names, points in held.curves().items() if names != LIFT)


def _curve(title: str, across: str, up: str, points: Any) -> Element:
    top = np.ceil(points.max() * 10 - 1e-9) / 10 or 1
    spots = [(round(60 + 360 * x / top, 1), round(370 - 360 * y / top, 1)) for x, y in points.T]
    middle = {"text-anchor": "middle"}
    parts = [_tag("line", x1=60, y1=370, x2=x, y2=y) for x, y in ((420, 370), (60, 10), (420, 10))]
    for share in 0, 0.5, 1:
        parts.append(_tag("text", f"{share * top:.2g}", x=60 + 360 * share, y=386, **middle))
        parts.append(_tag("text", f"{share * top:.2g}", x=42, y=374 - 360 * share, **middle))
    parts += [
        _tag("text", across, x=240, y=406, **middle),
        _tag("text", up, transform="translate(16 190) rotate(-90)", **middle),
        _tag("polyline", points=" ".join(f"{x},{y}" for x, y in spots)),
        *(_tag("circle", cx=x, cy=y, r=3) for x, y in spots),
    ]
    return _figure(title, 412, parts)


#: Refuses, before the job, what `picture` could not write.
check_plot = partial(check_picture, "⟦plot⟧", "matplotlib")


def picture(metrics: Metrics, path: FilePath) -> bytes:
    """In the format that the file's name ends in."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 4.4), layout="constrained")
    figure.suptitle(f"{metrics.rows:,} rows. A point stands for at least {CURVE_ROWS} of them.")
    curves = metrics.curves()
    for axes, names in zip(figure.subplots(1, 3), (ROC, LIFT, CALIBRATION), strict=True):
        title, across, up = names
        if curves:
            axes.plot(*curves[names], "o-")
            title += f": AUC {metrics.auc:.3f}, KS {metrics.ks:.3f}" * (names == ROC)
        axes.set(title=title, xlabel=across, ylabel=up)
        axes.axline((0, int(names == LIFT)), slope=int(names != LIFT), color="grey", linestyle=":")
    out = io.BytesIO()
    figure.savefig(out, format=Path(path).suffix.lower()[1:])
    return out.getvalue()
