"""Triton's types and arithmetic in numpy.

A float block carries a bound on how far a right compiler's value may lie from it. The bound stays zero while every
step is exact, as it is for most programs, whose data are small integers."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np


class Undefined(Exception):
    """The program has no one right result, so it tests nothing."""


@dataclass(frozen=True)
class Type:
    name: str  # in the source, after `tl.`
    short: str  # for -T
    bits: int
    storage: type
    digits: int = 0  # of a float's significand
    least_exponent: int = 0
    largest: float = np.inf

    @property
    def is_float(self):
        return self.digits > 0

    @property
    def is_unsigned(self):
        return np.dtype(self.storage).kind in "ub"

    def __str__(self):
        return f"tl.{self.name}"

    def spacing(self, values):
        return np.ldexp(1.0, np.maximum(np.frexp(values)[1], self.least_exponent) - self.digits)

    def round(self, values):
        if self.bits == 64:
            return values
        if self.bits == 32:
            return values.astype(np.float32).astype(np.float64)
        spacing = self.spacing(values)
        rounded = np.rint(values / spacing) * spacing
        limit = self.largest if self.bits == 8 else np.inf
        return np.where(np.abs(rounded) > self.largest, np.copysign(limit, values), rounded)


BOOL = Type("int1", "i1", 1, np.bool_)
I8, I16, I32, I64 = (Type(f"int{n}", f"i{n}", n, np.dtype(f"i{n // 8}").type) for n in (8, 16, 32, 64))
U8, U16, U32, U64 = (Type(f"uint{n}", f"u{n}", n, np.dtype(f"u{n // 8}").type) for n in (8, 16, 32, 64))
E4M3 = Type("float8e4nv", "fp8e4nv", 8, np.float32, 4, -5, 448)
E5M2 = Type("float8e5", "fp8e5", 8, np.float32, 3, -13, 57344)
F16 = Type("float16", "fp16", 16, np.float16, 11, -13, 65504)
BF16 = Type("bfloat16", "bf16", 16, np.float32, 8, -125, 2.0**128 - 2.0**120)
F32 = Type("float32", "fp32", 32, np.float32, 24, -125)
F64 = Type("float64", "fp64", 64, np.float64, 53, -1021)
TYPES = {t.short: t for t in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, E4M3, E5M2, F16, BF16, F32, F64)}
TINY = 2.0**-125  # a GPU may flush anything smaller


def promote(a, b):
    if a.is_float or b.is_float:
        if E4M3 in (a, b) or E5M2 in (a, b):
            raise Undefined("arithmetic on fp8")
        return next((t for t in (F64, F32, F16) if t in (a, b)), BF16 if a == b else F32)
    return max(a, b, key=lambda t: (t.bits, t.is_unsigned))


def block(value):
    if isinstance(value, Block):
        return value
    if isinstance(value, float):
        return Block(F32.round(np.float64(value)), F32)
    return Block(value, BOOL if isinstance(value, bool) else I32 if -(2**31) <= value < 2**31 else I64)


def alike(a, b):
    """Both in their common type. A literal takes the other's type, unless it is of a higher kind."""

    def adopt(value, other):
        if isinstance(value, Block) or not isinstance(other, Block):
            return block(value)
        if other.dtype.is_float:
            return Block(other.dtype.round(np.float64(value)), other.dtype)
        return Block(value, other.dtype) if isinstance(value, int) and other.dtype != BOOL else block(value)

    a, b = adopt(a, b), adopt(b, a)
    dtype = promote(a.dtype, b.dtype)
    return a.to(dtype), b.to(dtype)


def inexact(values, dtype, error, units=0):
    """The result of an operation, which may be rounded, kept wider, or off by some units in the last place."""
    rounded = dtype.round(values)
    if not np.all((np.abs(values) < min(dtype.largest, 1e30) / 4) | ~np.isfinite(values)):
        raise Undefined("near overflow, which fused arithmetic may avoid")
    doubtful = (rounded != values) | (error > 0) | (units > 0) | (dtype == F64) & (values * 256 % 1 != 0)
    doubtful |= (dtype == F64) & (np.abs(values) > 2.0**44)
    if not doubtful.any():
        return Block(rounded, dtype)
    error = error + doubtful * ((1 + units) * dtype.spacing(np.abs(values) + error + TINY) + TINY)
    error = np.where(np.isfinite(values), error, 0.0)
    if not np.all(np.isfinite(error)):
        raise Undefined("rounding errors grow past any bound")
    return Block(rounded, dtype, error)


def arithmetic(compute, spread):
    def method(a, b):
        a, b = alike(a, b)
        if a.dtype == BOOL:
            raise Undefined("arithmetic on bools")
        values = compute(a.data, b.data)
        return inexact(values, a.dtype, spread(a, b)) if a.dtype.is_float else Block(values, a.dtype)

    return method


def add(a, b):
    """The order of a sum is open, so `total + tl.dot(x, y)` may be `tl.dot(x, y, total)`, as it is under Triton."""
    a, b = alike(a, b)
    for product, total in (b, a), (a, b):
        if product.summed_onto and product.shape == np.broadcast_shapes(product.shape, total.shape):
            return product.summed_onto(total.moved(partial(np.broadcast_to, shape=product.shape)))
    return arithmetic(operator.add, lambda a, b: a.error + b.error)(a, b)


def product_error(a, b):
    if a.is_exact and b.is_exact:
        return 0.0
    return np.abs(a.data) * b.error + np.abs(b.data) * a.error + a.error * b.error


def divide(a, b):
    a, b = (x.to(F64 if x.dtype == F64 else F32) for x in alike(a, b))
    if np.any(np.abs(b.data) <= 2 * b.error + TINY):
        raise Undefined("division by about zero")
    values = a.data / b.data
    return inexact(values, a.dtype, 2 * (a.error + np.abs(values) * b.error) / np.abs(b.data), units=3)


def on_integers(compute, allows=lambda a, b: True):
    def method(a, b):
        a, b = alike(a, b)
        if a.dtype.is_float or not np.all(allows(a, b)):
            raise Undefined("bad operands")
        return Block(compute(a.data, b.data), a.dtype)

    return method


def can_divide(a, b):
    return (b.data != 0) & ((b.data != -1) | (a.data != np.iinfo(a.dtype.storage).min))


def can_shift(a, b):
    return (b.data >= 0) & (b.data < a.dtype.bits)


def comparison(compute):
    def method(a, b):
        a, b = alike(block(a), block(b))
        if not (a.is_exact and b.is_exact) and np.any(np.abs(a.data - b.data) < 2 * (a.error + b.error)):
            raise Undefined("rounding decides a comparison")
        return Block(compute(a.data, b.data), BOOL)

    return method


def both_ways(method):
    return method, lambda a, b: method(b, a)


class Block:
    summed_onto = None  # of a dot's result: the same dot, from a given total

    def __init__(self, data, dtype, error=0.0):
        self.data = np.asarray(data, np.float64 if dtype.is_float else dtype.storage)
        self.dtype, self.shape = dtype, self.data.shape
        self.is_exact = isinstance(error, float) and error == 0 or not np.any(error)
        self.error = 0.0 if self.is_exact else np.broadcast_to(error, self.shape)

    def moved(self, move):
        return Block(move(self.data), self.dtype, 0.0 if self.is_exact else move(self.error))

    def exact(self):
        if not self.is_exact:
            raise Undefined("rounding decides a discrete result")
        return self.data

    def to(self, dtype, bitcast=False):
        if bitcast:
            if BF16 in (self.dtype, dtype) or self.dtype.bits != dtype.bits:
                raise Undefined("no such bit cast")
            return Block(self.exact().astype(self.dtype.storage).view(dtype.storage), dtype)
        if dtype == self.dtype:
            return self
        if dtype.is_float:
            values = self.data.astype(np.float64)
            if not self.dtype.is_float and np.any(np.abs(values) > 2**24) and dtype != F32:
                raise Undefined("a large integer may be rounded twice")
            if dtype.bits == 8 and not np.isfinite(values).all():
                raise Undefined("targets differ on infinities in fp8")
            if self.is_exact and (self.dtype != F64 or dtype == F32):
                return Block(dtype.round(self.data.astype(np.float32 if dtype == F32 else float).astype(float)), dtype)
            return inexact(values, dtype, self.error)
        if self.dtype.is_float and dtype != BOOL:
            limits = np.iinfo(dtype.storage)
            if not np.all((self.exact() >= limits.min) & (self.data < limits.max)):
                raise Undefined("a float outside the integer's range")
        return Block(self.exact().astype(dtype.storage), dtype)

    def __getitem__(self, index):
        return self.moved(lambda x: x[index])

    def __bool__(self):
        return bool(self.exact())

    def __neg__(self):
        return Block(-self.data, self.dtype, self.error)

    def __invert__(self):
        return Block(~self.data, self.dtype)

    __add__, __radd__ = both_ways(add)
    __sub__, __rsub__ = both_ways(arithmetic(operator.sub, lambda a, b: a.error + b.error))
    __mul__, __rmul__ = both_ways(arithmetic(operator.mul, product_error))
    __truediv__, __rtruediv__ = both_ways(divide)
    __floordiv__, __rfloordiv__ = both_ways(on_integers(lambda a, b: (a - np.fmod(a, b)) // b, can_divide))
    __mod__, __rmod__ = both_ways(on_integers(np.fmod, can_divide))
    __and__, __rand__ = both_ways(on_integers(operator.and_))
    __or__, __ror__ = both_ways(on_integers(operator.or_))
    __xor__, __rxor__ = both_ways(on_integers(operator.xor))
    __lshift__ = on_integers(operator.lshift, can_shift)
    __rshift__ = on_integers(operator.rshift, can_shift)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        comparison, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    )
