"""What to write where Python or NumPy asks of a secret what a circuit cannot give."""

_INSTEAD = {
    name: hint
    for names, hint in {
        "nonzero flatnonzero argwhere compress extract": "Its length would be secret. Keep the "
        "mask: gcmpc.where(mask, x, 0) chooses, mask.sum() counts, mask.argmax() finds the first.",
        "unique": "Its length would be secret. With y = gcmpc.sort(x), y[1:] != y[:-1] marks "
        "each new value.",
        "intersect1d setdiff1d union1d setxor1d": "`gcmpc join` counts and sums over two parties' "
        "common identifiers, and `gcmpc match` finds them. For short arrays, np.isin is a mask.",
        "histogram digitize": 'np.searchsorted(edges, x, side="right") gives the bins, and '
        "np.bincount counts them.",
        "put putmask place fill copyto": "Write x = x.at[i].set(value), or "
        "x = gcmpc.where(mask, value, x).",
        "partition argpartition": "Write gcmpc.sort(x)[:k]: the rest costs no gates.",
        "take_along_axis": "For rows by a key, write gcmpc.sort(x, key=k).",
        "sort": "Write x = gcmpc.sort(x).",
        "append extend": "Write x = np.append(x, y).",
        "index": "Write (x == value).argmax().",
        "count": "Write (x == value).sum().",
        "dtype": "Write x.type.",
        "where if_else select mux": "Write gcmpc.where(condition, yes, no).",
        "sigmoid": "Write gcmpc.sigmoid(x).",
        "relu": "Write gcmpc.maximum(x, 0).",
        "reveal open decrypt value numpy item tolist hex decode": "Nobody knows its value while "
        'the circuit is built. Reveal it with c.output("name", x, to="both").',
    }.items()
    for name in names.split()
}

BRANCH = (
    "For `if`, write gcmpc.where(condition, x, y). For `and`, `or` and `not`, write "
    "&, | and ~; for a < b < c, (a < b) & (b < c). For min, max and sorted, write "
    "gcmpc.minimum, gcmpc.maximum and gcmpc.sort; for any and all, x.any() and x.all()."
)
CHANGE = "Make a new one: x = x.at[i].set(new), or gcmpc.where(mask, new, x)."
_TABLE = (
    "To read table[i], write gcmpc.lookup(table, i). For table[i] = v, write "
    "table = c.constant(table).at[i].set(v)."
)
NUMBER = (
    "Compute with it as it is: math.floor(x) is a secret integer, np.sqrt(x) stands for "
    f"math.sqrt(x), and c.output reveals x. Python's loops and sizes need public numbers. {_TABLE}"
)
ARRAY = (
    "For np.array([x, y]), write gcmpc.stack([x, y]), and for np.sum([x, y]), "
    "gcmpc.stack([x, y]).sum(). Where NumPy gets a public array and a secret, as in "
    f"np.roll(table, i), give it c.constant(table). {_TABLE} "
    "np.lexsort takes a tuple of keys, not a list."
)
KEY = (
    "To read d[i], write gcmpc.lookup(d, i). For d[i] = v, write "
    "d = {key: gcmpc.where(i == key, v, old) for key, old in d.items()}. "
    "For i in d, write np.isin(i, list(d))."
)
UFUNC = (
    "For `array += secret`, write `array = array + secret`. For np.add.reduce(x), write x.sum(); "
    "for np.subtract.outer(x, y), x[:, None] - y; and for np.add.at(array, i, v), "
    "array = c.constant(array).at[i].add(v)."
)
SHAPE = (
    "A result's shape cannot follow a secret. For x[:n], write "
    "gcmpc.where(np.arange(len(x)) < n, x, 0), and for x[i : i + 2], x[i + np.arange(2)]."
)


def instead(name: str, *, is_numpys: bool = False) -> str:
    """For one of NumPy's functions, or for a method that a secret lacks."""
    general = "Write it with the operators and gcmpc.where, or as a table with gcmpc.lookup."
    return _INSTEAD.get(name, f"Write np.{name}(x)." if is_numpys else general)
