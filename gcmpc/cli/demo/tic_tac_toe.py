"""The final boards of tic-tac-toe, from the rules of the game."""

SQUARES = tuple(
    f"{row}-{column}"
    for row in ("top", "middle", "bottom")
    for column in ("left", "middle", "right")
)
_LINES = (
    *(slice(start, start + 3) for start in (0, 3, 6)),
    *(slice(start, 9, 3) for start in (0, 1, 2)),
    slice(0, 9, 4),
    slice(2, 7, 2),
)


def has_won(board: str, player: str) -> bool:
    return any(board[line] == player * 3 for line in _LINES)


def final_boards() -> list[str]:
    """Every board on which a game ends, with x to move first. A blank square is b."""
    final: set[str] = set()
    playing = {"b" * 9}
    for player in "xoxoxoxox":
        boards = {
            board[:square] + player + board[square + 1 :]
            for board in playing
            for square in range(9)
            if board[square] == "b"
        }
        final |= {board for board in boards if has_won(board, player) or "b" not in board}
        playing = boards - final
    return sorted(final)
