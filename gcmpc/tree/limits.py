"""How large a tree job may be. Each limit is checked before the counting starts."""

from gcmpc.vertical.settings import MAX_COUNTS, MAX_ROWS, check_size

#: The nodes that the rows, the depth and the smallest leaf would allow.
MAX_NODES = 1 << 20


def check_job(rows: int, counts: int, max_depth: int, min_leaf: int) -> None:
    check_size("rows", rows, MAX_ROWS, "Train on a sample.")
    check_size(
        "counts at each node (both parties' bins, times the classes)",
        counts,
        MAX_COUNTS,
        "Lower ⟦bins⟧, or leave out columns with ⟦ignore⟧.",
    )
    check_size(
        "nodes at most",
        2 * min(1 << max_depth, rows // min_leaf) - 1,
        MAX_NODES,
        "Lower ⟦max_depth⟧, or raise ⟦min_leaf⟧.",
    )
