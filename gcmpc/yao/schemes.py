"""The garbling schemes, as far as code outside the kernel must know them."""

from gcmpc.errors import InputError, quoted

THREE_HALVES = "three-halves"
HALF_GATES = "half-gates"
SCHEMES = (THREE_HALVES, HALF_GATES)
DEFAULT_SCHEME = THREE_HALVES


def check_garbling(scheme: str) -> str:
    if scheme not in SCHEMES:
        raise InputError(
            f"there is no garbling scheme {quoted(scheme, 40)}",
            f"Choose {' or '.join(SCHEMES)}.",
        )
    return scheme


def table_bytes(scheme: str, and_gates: int) -> int:
    if scheme == THREE_HALVES:
        return 24 * and_gates + 5 * -(-and_gates // 8)
    return 32 * and_gates
