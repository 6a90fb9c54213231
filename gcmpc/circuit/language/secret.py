"""The numbers that a program computes with. They behave as NumPy's arrays of Python's integers."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, partialmethod
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gcmpc.circuit.compile.graph import Graph, common_shape
from gcmpc.circuit.language import arithmetic, constants, hints, indexing, logic, reductions
from gcmpc.circuit.language.arranging import arranged
from gcmpc.circuit.language.constants import linear, product, unscaled
from gcmpc.circuit.language.conversion import reinterpret, wrap
from gcmpc.circuit.language.encoding import Shape
from gcmpc.circuit.language.number_types import Bit, Bytes, Float, Int, NumberType, UInt, check_type
from gcmpc.circuit.language.sorting import ranking
from gcmpc.circuit.language.value import Value, integer
from gcmpc.circuit.origin import SecretUseError, mistake, misuse

#: A secret, a public number or array, or a list of either.
Operand: TypeAlias = Any
Axes: TypeAlias = int | tuple[int, ...] | None
_Operator: TypeAlias = Callable[["Secret", Operand], "Secret"]
_Unary: TypeAlias = Callable[["Secret"], "Secret"]

#: What stands in for each of NumPy's functions: the operators here, and `numpy_calls.CALLS`.
NUMPY_CALLS: dict[object, Callable[..., "Secret"]] = {}
#: The methods of NumPy's arrays that are its functions of the same name.
_NUMPY_METHODS = ("diagonal", "dot", "repeat", "squeeze", "swapaxes", "take", "trace")


def _pair(a: Operand, b: Operand) -> tuple[Value, Value]:
    """As `to_values`, but quicker, for operands of which one is a `Secret` itself."""
    if type(a) is Secret and type(b) is Secret:
        return a._value, b._value
    held = (a if type(a) is Secret else b)._value
    return to_value(a, held.graph, held.type), to_value(b, held.graph, held.type)


def _binary(ufunc: np.ufunc, operation: Callable[..., Value], *inner: Any) -> list[_Operator]:
    """An operator's method, and its reflected one."""
    method = NUMPY_CALLS[ufunc] = lambda a, b: Secret(operation(*inner, *_pair(a, b)))
    return [method, lambda self, other: method(other, self)]


def _comparison(ufunc: np.ufunc, test: Callable[[Value, Value], Value], swap: bool = False) -> Any:
    def compare(a: Operand, b: Operand) -> "Secret":
        if not is_secret(b) and not a.type.is_coded:
            x, y = constants.threshold(a._value, b)
        elif not is_secret(a) and not b.type.is_coded:
            y, x = constants.threshold(b._value, a)
        else:
            x, y = _pair(a, b)
        result = unscaled(test, y, x) if swap else unscaled(test, x, y)
        return Secret(logic.invert(result) if ufunc is np.not_equal else result)

    NUMPY_CALLS[ufunc] = compare
    return compare


def _unary(ufunc: np.ufunc, operation: Callable[..., Value], *inner: Any) -> _Unary:
    method = NUMPY_CALLS[ufunc] = lambda self: Secret(operation(*inner, self._value))
    return method


def _rounding(operation: Callable[[Value], Value]) -> _Unary:
    return lambda self: Secret(operation(constants.refined(self._value)))


def _refusal(problem: str, hint: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise misuse(problem, hint)

    return refuse


smaller = partial(linear, partial(logic.extreme, largest=False))
larger = partial(linear, partial(logic.extreme, largest=True))


class Secret:
    """A value, or an array of values, that neither party sees.

    It has NumPy's operators, indexing and broadcasting, and many of NumPy's functions take it.
    Results widen, so nothing overflows.

    Examples:
        >>> from gcmpc import Circuit, UInt
        >>> x = Circuit().input("x", UInt(8), owner="a", shape=(4,))
        >>> x * x
        <secret UInt(16), shape (4,)>
        >>> (x - 128).sum()
        <secret Int(10)>
    """

    __slots__ = ("_value",)

    def __init__(self, held: Value) -> None:
        self._value = held

    # What both parties know of it

    @property
    def type(self) -> NumberType:
        """The type of each element. A result has the narrowest that holds all it can be."""
        return self._value.type

    @property
    def shape(self) -> Shape:
        """The length of each axis, which is public."""
        return self._value.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise misuse("a single number has no elements", "x.to_bits() is an array of its bits.")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<secret {self.type}{f', shape {self.shape}' if self.shape else ''}>"

    def __deepcopy__(self, _copies: object) -> "Secret":
        """A secret never changes, and a true copy would belong to a copy of its circuit."""
        return self

    # Operators

    __add__, __radd__ = _binary(np.add, linear, arithmetic.written_sum)
    __sub__, __rsub__ = _binary(np.subtract, linear, arithmetic.subtract)
    __mul__, __rmul__ = _binary(np.multiply, product, arithmetic.written_product)
    __truediv__, __rtruediv__ = _binary(np.true_divide, constants.quotient)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide, unscaled, arithmetic.quotient)
    __mod__, __rmod__ = _binary(np.remainder, linear, arithmetic.remainder)
    __matmul__, __rmatmul__ = _binary(np.matmul, product, reductions.matrix_product)
    __and__, __rand__ = _binary(np.bitwise_and, logic.and_)
    __or__, __ror__ = _binary(np.bitwise_or, logic.or_)
    __xor__, __rxor__ = _binary(np.bitwise_xor, logic.xor)
    __lshift__, __rlshift__ = _binary(np.left_shift, logic.shift_left)
    __rshift__, __rrshift__ = _binary(np.right_shift, logic.shift_right)
    __lt__: _Operator = _comparison(np.less, logic.less)
    __gt__: _Operator = _comparison(np.greater, logic.less, swap=True)
    __le__: _Operator = _comparison(np.less_equal, logic.at_most)
    __ge__: _Operator = _comparison(np.greater_equal, logic.at_most, swap=True)
    __eq__: _Operator = _comparison(np.equal, logic.equal)  # type: ignore[assignment]
    __ne__: _Operator = _comparison(np.not_equal, logic.equal)  # type: ignore[assignment]
    __pos__ = _unary(np.positive, lambda a: a)
    __neg__ = _unary(np.negative, linear, arithmetic.negate)
    __abs__ = _unary(np.absolute, linear, arithmetic.absolute)
    __invert__ = _unary(np.invert, logic.invert)
    __floor__ = _rounding(arithmetic.floor)
    __ceil__ = _rounding(arithmetic.ceil)
    __trunc__ = _rounding(arithmetic.truncate)

    def __divmod__(self, other: Operand) -> tuple["Secret", "Secret"]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand) -> tuple["Secret", "Secret"]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __pow__(self, exponent: Operand, modulus: Operand = None) -> "Secret":
        if modulus is None:
            return NUMPY_CALLS[np.power](self, exponent)
        return Secret(arithmetic.power(*to_values([self, exponent, modulus])))

    def __rpow__(self, base: Operand) -> "Secret":
        return NUMPY_CALLS[np.power](base, self)

    def __round__(self, digits: int | None = None) -> "Secret":
        return self.round(digits) if digits else _rounding(arithmetic.nearest)(self)

    def round(self, decimals: int = 0) -> "Secret":
        """The nearest number of so many decimals, and the even one on a tie."""
        if not decimals:
            return Secret(arithmetic.whole_float(self._value, self.__round__()._value))
        if self.type.is_coded:
            return (self * 10.0**decimals).round() / 10.0**decimals
        return (self * Fraction(10) ** decimals).round() * Fraction(10) ** -decimals

    def clip(self, min: Operand = None, max: Operand = None) -> "Secret":
        """The nearest number from `min` to `max`; either may be None."""
        raised = self if min is None else Secret(larger(self._value, _pair(self, min)[1]))
        return raised if max is None else Secret(smaller(raised._value, _pair(self, max)[1]))

    # Types and bits

    def wrap(self, number_type: NumberType) -> "Secret":
        """The number in another type: rounded down to its fraction, and modulo its range."""
        held = self._value
        if not check_type(number_type).fraction:
            held = constants.for_float(held) if number_type.is_coded else constants.refined(held)
        return Secret(wrap(held, number_type))

    def astype(self, dtype: Any) -> "Secret":
        """As NumPy converts, but `int` and `float` have no width, and so never overflow."""
        if isinstance(dtype, NumberType):
            return self.wrap(dtype)
        target = np.dtype(dtype)
        if target.kind == "b":
            return self != 0
        if target.kind == "f":
            is_float = isinstance(self.type, Float)
            return self.wrap(Float(8 * target.itemsize)) if is_float else self * 1.0
        if target.kind not in "iu":
            raise mistake(f"a secret cannot become {target}", "Write x.wrap(Int(32)).")
        whole: Secret = math.trunc(self + 0 if self.type is Bit else self)
        kind = Int if target.kind == "i" else UInt
        return whole if dtype is int else whole.wrap(kind(8 * target.itemsize))

    def reinterpret(self, number_type: NumberType) -> "Secret":
        """The same low bits read as another type, such as a `Fixed` as its stored `Int`."""
        return Secret(reinterpret(self._value, check_type(number_type)))

    def bit(self, place: int) -> "Secret":
        """Bit 0 is the lowest. Past the width comes the sign, as in Python."""
        if operator.index(place) < 0:
            raise mistake("a bit's place cannot be negative", "The sign is x < 0.")
        return Secret(logic.bit(self._value, operator.index(place)))

    def to_bits(self) -> "Secret":
        """The type's bits along a new last axis, the lowest first."""
        bits = [logic.bit(self._value, place) for place in range(self.type.bits)]
        return Secret(arranged(np.stack, *bits, axis=-1))

    def to_bytes(self) -> "Secret":
        """The bytes of `Bytes`, as `UInt(8)` along a new last axis."""
        if not isinstance(self.type, Bytes):
            raise mistake(f"to_bytes takes Bytes, not {self.type}", "Write x.wrap(Bytes(4)) first.")
        return Secret(arranged(np.stack, *logic.pieces(self._value, UInt(8)), axis=-1))

    def bit_count(self) -> "Secret":
        """The ones in the absolute value, as `int.bit_count`."""
        return Secret(arithmetic.count_ones(self._value))

    # Arrays

    def __getitem__(self, key: Any) -> "Secret":
        if type(key) is not int:
            items = key if isinstance(key, tuple) else (key,)
            check_public("a slice", [(x.start, x.stop, x.step) for x in items if type(x) is slice])
            if is_secret(items):
                return Secret(linear(partial(indexing.at, key=_key(key)), self._value))
        return Secret(self._value[key])

    @property
    def at(self) -> "_At":
        """`x.at[i].set(v)` and `x.at[i].add(v)` give a changed copy. `i` may be secret.

        Examples:
            >>> from gcmpc import Circuit, UInt
            >>> c = Circuit()
            >>> i = c.input("i", UInt(2), owner="a")
            >>> c.output("y", c.constant([5, 5, 5]).at[i].add(2))
            >>> c.evaluate({"i": 1})
            {'y': array([5, 7, 5])}
        """
        return _At(self)

    def __iter__(self) -> Iterator["Secret"]:
        return (self[i] for i in range(len(self)))

    def reshape(self, *shape: Any) -> "Secret":
        """The same elements in another shape."""
        check_public("reshape", shape)
        return Secret(self._value.reshape(*shape))

    def transpose(self, *axes: Any) -> "Secret":
        """The axes reversed, or in the order given. `x.T` reverses them too."""
        return Secret(self._value.with_lanes(self._value.lanes.transpose(*axes)))

    def ravel(self) -> "Secret":
        """The elements along one axis. `flatten` is the same."""
        return self.reshape(-1)

    def copy(self) -> "Secret":
        """The secret itself, since it never changes."""
        return self

    flatten = ravel
    T = property(transpose)

    def _reduce(self, fold: Callable[[Value], Value], axis: Axes, keepdims: bool) -> "Secret":
        axes = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        lanes = np.moveaxis(self._value.lanes, axes, range(len(axes)))
        rows = lanes.reshape(math.prod(lanes.shape[: len(axes)]), *lanes.shape[len(axes) :])
        result = Secret(fold(self._value.with_lanes(rows)))
        if keepdims:
            return result.reshape([1 if i in axes else n for i, n in enumerate(self.shape)])
        return result

    def _along(self, scan: Callable[[Value], Value], axis: int | None) -> "Secret":
        rows = self._value.reshape(-1) if axis is None else self._value.move_axis(axis, 0)
        return Secret(scan(rows).move_axis(0, axis or 0))

    def _only(self, where: Operand, otherwise: Operand) -> "Secret":
        return self if where is None else NUMPY_CALLS[np.where](where, self, otherwise)

    def sum(self, axis: Axes = None, *, keepdims: bool = False, where: Operand = None) -> "Secret":
        """The sum of all elements, or along axes.

        `where` marks the elements to take, here and in the other reductions. It may be secret,
        and it and the array broadcast against each other.
        """
        return self._only(where, 0)._reduce(partial(linear, reductions.total), axis, keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False, where: Operand = None) -> "Secret":
        """The product of all elements, or along axes."""
        return self._only(where, 1)._reduce(reductions.product, axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False, where: Operand = None) -> "Secret":
        """The sum divided by the count, rounded as `/` rounds."""
        total = self.sum(axis, keepdims=keepdims, where=where)
        return total / (marked(self, axis, keepdims=keepdims, where=where) if total.size else 1)

    def min(
        self, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Any = None
    ) -> "Secret":
        """The smallest of the elements and `initial`, which `where` needs."""
        return self._extreme(False, axis, keepdims, initial, where).clip(max=initial)

    def max(
        self, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Any = None
    ) -> "Secret":
        """The largest of the elements and `initial`, which `where` needs."""
        return self._extreme(True, axis, keepdims, initial, where).clip(min=initial)

    def _extreme(self, largest: bool, axis: Axes, keep: bool, initial: Any, where: Any) -> "Secret":
        if initial is None and where is not None:
            raise mistake("where= may leave no element", "Give initial= too, as in NumPy.")
        fold = partial(linear, partial(reductions.extreme, largest))
        return self._only(where, initial)._reduce(fold, axis, keep)

    def var(
        self, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False, where: Operand = None
    ) -> "Secret":
        """The variance, from exact sums, so that only the last division rounds."""
        return NUMPY_CALLS[np.var](self, axis, ddof=ddof, keepdims=keepdims, where=where)

    def std(
        self, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False, where: Operand = None
    ) -> "Secret":
        """The standard deviation, rounded down as `/` rounds."""
        return NUMPY_CALLS[np.std](self, axis, ddof=ddof, keepdims=keepdims, where=where)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> "Secret":
        """The first index of the smallest element."""
        return self._reduce(partial(reductions.index_of_extreme, False), axis, keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> "Secret":
        """The first index of the largest element."""
        return self._reduce(partial(reductions.index_of_extreme, True), axis, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False, where: Operand = None) -> "Secret":
        """Whether some element is not zero."""
        return self._only(where, 0)._reduce(reductions.any_, axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False, where: Operand = None) -> "Secret":
        """Whether no element is zero."""
        return self._only(where, 1)._reduce(reductions.all_, axis, keepdims)

    def cumsum(self, axis: int | None = None) -> "Secret":
        """The running sums."""
        return self._along(partial(linear, reductions.running_total), axis)

    def argsort(self, axis: int | None = -1) -> "Secret":
        """The indices that sort the array. Equal elements keep their order."""
        return self._along(ranking, axis)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            problem = "NumPy cannot reduce secrets this way, or store them in its own arrays"
            raise misuse(problem, hints.UFUNC)
        return self.__array_function__(ufunc, (), operands, {})

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where and len(arguments) == 1:
            function = np.nonzero
        name = function.__name__
        if function not in NUMPY_CALLS:
            raise misuse(f"np.{name} has no circuit", hints.instead(name))
        try:
            return NUMPY_CALLS[function](*arguments, **options)
        except SecretUseError:
            raise
        except TypeError as error:
            why = re.sub(r"^\S+\(\) ", "it ", str(error))  # our own function's name means nothing
            problem = f"np.{name} does not take these arguments with a secret: {why}"
            hint = "Give just those that it needs. x.astype(dtype) changes a result's type."
            raise misuse(problem, hint) from error

    if not TYPE_CHECKING:  # or every misspelt method would pass the type checker

        def __getattr__(self, name: str) -> Any:
            if name in _NUMPY_METHODS:
                return partial(getattr(np, name), self)
            is_numpys = any(call is vars(np).get(name) for call in NUMPY_CALLS)
            hint = hints.instead(name, is_numpys=is_numpys)
            raise AttributeError(f"a secret has no attribute {name!r}. {hint}")

    # What Python cannot do without the value

    __bool__ = _refusal("Python needs this secret's value here, and nobody knows it", hints.BRANCH)
    __int__ = _refusal("a secret cannot become a Python number", hints.NUMBER)
    __index__ = __float__ = __complex__ = __int__
    __array__ = _refusal("a secret cannot become a NumPy array", hints.ARRAY)
    __contains__ = _refusal("`in` needs a value that nobody knows", "Write np.isin(item, array).")
    __hash__ = _refusal("a secret cannot be a key", hints.KEY)
    __setitem__ = _refusal("a secret array cannot be changed in place", hints.CHANGE)

    def __format__(self, specification: str) -> str:
        if specification:
            raise misuse("a secret has no digits to format", hints.instead("reveal"))
        return repr(self)


@dataclass(frozen=True, eq=False)
class _At:
    array: Secret
    key: tuple[Any, ...] = ()

    def __getitem__(self, key: Any) -> "_At":
        return _At(self.array, _key(key))

    def subtract(self, amount: Operand) -> Secret:
        return self.add(-to_secrets(self.array, amount)[1])

    def get(self) -> Secret:
        return self.array[tuple(Secret(x) if isinstance(x, Value) else x for x in self.key)]

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"x.at[i] has no {name!r}. Write x.at[i].set(f(x[i])), for any f.")

    def _updated(self, adding: bool, new: Operand) -> Secret:
        update = partial(indexing.updated, key=self.key, adding=adding)
        return Secret(linear(update, *to_values([self.array, new])))

    def _combined(self, combine: Callable[..., Any], operand: Operand) -> Secret:
        """An index may repeat, so the elements take their turns."""
        old, result = self.get(), self.array
        key = [Secret(x) if isinstance(x, Value) else x for x in self.key]
        if not any(map(np.ndim, key)):
            return self.set(combine(old, operand))
        if len(key) > 1:
            problem = "this takes an array of indices on the first axis only"
            raise mistake(problem, "Loop over them.")
        indices = key[0] if is_secret(key) else np.arange(len(result))[key[0]]
        others = Secret(to_values([result, operand])[1].broadcast(old.shape))
        for place in np.ndindex(indices.shape):
            result = result.at[indices[place]]._combined(combine, others[place])
        return result

    set = partialmethod(_updated, False)
    add = partialmethod(_updated, True)
    multiply = partialmethod(_combined, operator.mul)
    min = partialmethod(_combined, np.minimum)
    max = partialmethod(_combined, np.maximum)


def marked(array: Secret, axis: Axes, *, keepdims: bool = False, where: Operand = None) -> Any:
    """How many elements a reduction takes: an `int`, or with `where` a secret."""
    if where is None:
        axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim)
        return math.prod(array.shape[i] for i in axes)
    held, mask = to_values([array, where])
    marks = logic.truth(mask).broadcast(common_shape([held, mask]))
    return Secret(marks).sum(axis, keepdims=keepdims)


def _key(key: Any) -> tuple[Any, ...]:
    """Its items, with each secret as a `Value`."""
    given = key if isinstance(key, tuple) else [key]
    items = [to_values([item])[0] if is_secret(item) else item for item in given]
    if any(isinstance(item, Value) and item.shape and item.type is Bit for item in items):
        hint = "Write gcmpc.where(mask, x, 0), or use mask.wrap(UInt(1)) as indices."
        raise mistake("a secret mask would give an array of secret length", hint)
    return tuple(items)


def check_public(what: str, sizes: Operand) -> None:
    if is_secret(sizes):
        raise misuse(f"{what} needs public sizes", hints.SHAPE)


def secrets_in(operand: Operand) -> Iterator[Value]:
    if isinstance(operand, Secret):
        yield operand._value
    elif isinstance(operand, list | tuple):
        for item in operand:
            if not isinstance(item, int | float):
                yield from secrets_in(item)


def is_secret(operand: Operand) -> bool:
    return type(operand) is Secret or (type(operand) is not int and any(secrets_in(operand)))


def to_value(operand: Operand, graph: Graph, beside: NumberType = Bit) -> Value:
    if isinstance(operand, Secret):
        return operand._value
    if type(operand) is int:
        return integer(graph, operand)
    if not is_secret(operand):
        return constants.constant(graph, operand, beside)
    return linear(partial(arranged, np.stack), *to_values(operand))


def to_values(operands: Sequence[Operand], *, alike: bool = True) -> list[Value]:
    """Operands of which one at least is secret. With `alike` the public ones suit its type."""
    held = [operand._value for operand in operands if type(operand) is Secret]
    if held and len(held) == len(operands):
        return held
    held = list(secrets_in(list(operands)))
    if not held:
        raise mistake("none of these operands is a secret", "Use NumPy, or c.constant(...).")
    finest = max((x.type for x in held), key=lambda own: (own.is_coded * own.bits, own.fraction))
    return [to_value(operand, held[0].graph, finest if alike else Bit) for operand in operands]


def to_secrets(*operands: Operand) -> list[Secret]:
    return list(map(Secret, to_values(operands)))
