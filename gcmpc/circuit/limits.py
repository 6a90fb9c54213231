"""How large a program may be."""

import math

from gcmpc.circuit.origin import SourceLine, mistake, origin
from gcmpc.errors import Failure

#: The width of one number.
MAX_BITS = 1 << 20
#: The width of a product, or of a shift by a secret count.
MAX_PRODUCT_BITS = 1 << 16
#: The elements of one array.
MAX_ELEMENTS = 1 << 28
#: A sort's elements times its rounds: those of a flat array of just under ten million, which holds
#: gigabytes and sends a terabyte.
MAX_SORT_MOVES = 9_999_999 * 300
#: The groups that `bincount` has unasked, to cover a type that reaches past `minlength`.
MAX_UNASKED_GROUPS = 256
#: The two widths of a product or a quotient, multiplied: its gate list is about that long.
MAX_BIT_PRODUCTS = 1_100_000
#: The bits of an exponential, a logarithm or a power whose exponent is not whole.
MAX_FUNCTION_BITS = 512
#: The bits of a public table that is read at a secret index.
MAX_TABLE_BITS = 1 << 22
#: The operations that one program writes, each on a whole array.
MAX_OPERATIONS = 1 << 21
#: The gates of a program's distinct operations, for one element each. Running an operation again,
#: or on more elements, adds none.
MAX_DISTINCT_GATES = 1 << 23
#: One line may multiply its own ever wider result this often, and then for as long as the
#: operands' widths, multiplied and summed over those rounds, stay within the second limit.
FREE_WIDENINGS, MAX_WIDENING_PRODUCTS = 5, 1 << 17

NARROW = "Results widen so that they never overflow. Narrow them with x.wrap(UInt(32))."


def check(what: str, size: int, limit: int, hint: str) -> None:
    if size > limit:
        shown = f"{size:,}" if size < 10**18 else "more than 10^18"
        raise mistake(f"{what} would be {shown}, and the limit is {limit:,}", hint, Failure.LIMIT)


def check_bits(bits: int) -> None:
    check("a number's width in bits", bits, MAX_BITS, NARROW)


def check_widths(first: int, second: int) -> None:
    check("the product of the operands' widths", first * second, MAX_BIT_PRODUCTS, NARROW)


def check_shape(shape: tuple[int, ...]) -> None:
    check("an array's elements", math.prod(shape), MAX_ELEMENTS, "Run the program on parts.")


def check_sort(shape: tuple[int, ...]) -> None:
    """Along the first axis."""
    levels = max(shape[0] - 1, 0).bit_length()
    moves = math.prod(shape) * levels * (levels + 1) // 2
    hint = "A sort takes fewer than ten million elements. min, max and sum take far more."
    check("this sort's elements times its rounds", moves, MAX_SORT_MOVES, hint)


class Widenings:
    """Stops a loop whose products widen in every round, before that gets costly."""

    def __init__(self) -> None:
        self._by_line: dict[SourceLine, tuple[int, int, int]] = {}

    def note_product(self, first: int, second: int) -> None:
        """Of secrets of these widths."""
        if min(first, second) <= 3:
            return  # a product with so few bits may be no wider
        line = origin()
        last_width, rounds, products = self._by_line.get(line, (0, 0, 0))
        if max(first, second) < last_width - 2:  # a product may be narrower by the two signs
            rounds = products = 0
        rounds, products = rounds + 1, products + first * second
        self._by_line[line] = first + second, rounds, products
        if rounds > FREE_WIDENINGS and products > MAX_WIDENING_PRODUCTS:
            raise mistake(
                f"this product has widened {rounds} times in a row, to "
                f"{first + second - 2:,} bits, which passes the limit for a loop",
                f"{NARROW} For an exact result, use x ** n or prod().",
                Failure.LIMIT,
            )
