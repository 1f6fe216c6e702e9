"""Index arithmetic, simplified as it is built.

An index is a sum of multiples of atoms: loop variables, quotients, remainders and clamped values. Each knows its
range, which is what lets a reshape cancel against the strides beneath it. The operand of a quotient or a remainder
is never negative, so targets may use any kind of division.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import gcd, prod

from opgen.runtime.functions import row_major
from opgen_lowerings.fusion.expr import INDEX, Expr

Terms = dict[Expr, int]


def number(n: int) -> Expr:
    return Expr("affine", INDEX, (), ((), n), n, n)


def var(name: str, extent: int) -> Expr:
    return Expr("var", INDEX, (), (name, extent), 0, extent - 1) if extent > 1 else number(0)


def terms_of(x: Expr) -> tuple[Terms, int]:
    return (dict(zip(x.args, x.attr[0], strict=True)), x.attr[1]) if x.op == "affine" else ({x: 1}, 0)


def linear(parts: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    """The sum of each index times its coefficient."""
    terms: Terms = {}
    for part, scale in parts:
        inner, offset = terms_of(part)
        constant += scale * offset
        for atom, coefficient in inner.items():
            terms[atom] = terms.get(atom, 0) + scale * coefficient
    terms = {atom: coefficient for atom, coefficient in terms.items() if coefficient}
    if rejoined := rejoin(terms):
        return linear(rejoined, constant)
    if not constant and list(terms.values()) == [1]:
        return next(iter(terms))
    atoms = sorted(terms, key=lambda atom: (-abs(terms[atom]), atom.order))
    ends = [sorted((terms[atom] * atom.low, terms[atom] * atom.high)) for atom in atoms]
    low, high = (constant + sum(end[side] for end in ends) for side in (0, 1))
    return Expr("affine", INDEX, atoms, (tuple(terms[atom] for atom in atoms), constant), low, high)


def rejoin(terms: Terms) -> list[tuple[Expr, int]] | None:
    """Put two adjacent digits of one number together again: x // c * c + x % c is x."""
    for digit, scale in terms.items() if len(terms) > 1 else ():
        if digit.op == "mod":
            x, base = digit.args[0], digit.attr
            above = div(x, base)
            for other in (atom for atom, coefficient in terms.items() if coefficient == scale * base):
                if other is above or (other.op == "mod" and other.args[0] is above):
                    rest = [(atom, coefficient) for atom, coefficient in terms.items() if atom not in (digit, other)]
                    return [*rest, (x if other is above else mod(x, base * other.attr), scale)]
    return None


def add(x: Expr, y: Expr | int, scale: int = 1) -> Expr:
    """x + y * scale."""
    return linear([(x, 1)], y * scale) if isinstance(y, int) else linear([(x, 1), (y, scale)])


@lru_cache(maxsize=1 << 14)
def divide(x: Expr, base: int) -> tuple[Expr, Expr]:
    """x as base * whole + rest, where whole takes all the terms it can and rest starts within [0, base)."""
    terms, constant = terms_of(x)
    rest = linear([(atom, c) for atom, c in terms.items() if c % base], constant)
    shift = rest.low // base
    return linear([(atom, c // base) for atom, c in terms.items() if c % base == 0], shift), add(rest, -shift * base)


def factored(x: Expr, base: int) -> tuple[int, Expr, Expr] | None:
    """A divisor g of base, with x as g * whole + rest and rest below g."""
    for divisor in sorted({gcd(c, base) for c in terms_of(x)[0].values()} - {1}, reverse=True):
        whole, rest = divide(x, divisor)
        if rest.high < divisor:
            return divisor, whole, rest
    return None


@lru_cache(maxsize=1 << 14)
def div(x: Expr, base: int) -> Expr:
    if base <= 1:
        return x
    whole, rest = divide(x, base)
    if rest.high < base:
        return whole
    if found := factored(rest, base):
        return add(whole, div(found[1], base // found[0]))
    if rest.op == "div":
        return add(whole, div(rest.args[0], rest.attr * base))
    if rest.op == "mod" and rest.attr % base == 0:
        return add(whole, mod(div(rest.args[0], base), rest.attr // base))
    return add(whole, Expr("div", INDEX, [rest], base, 0, rest.high // base))


@lru_cache(maxsize=1 << 14)
def mod(x: Expr, base: int) -> Expr:
    if base <= 1:
        return number(0)
    rest = divide(x, base)[1]
    if rest.high < base:
        return rest
    if found := factored(rest, base):
        return add(found[2], mod(found[1], base // found[0]), found[0])
    if rest.op == "mod" and rest.attr % base == 0:
        return mod(rest.args[0], base)
    return Expr("mod", INDEX, [rest], base, 0, base - 1)


def flatten(index: Sequence[Expr], shape: Sequence[int]) -> Expr:
    return linear(zip(index, row_major(tuple(shape)), strict=True))


def unflatten(flat: Expr, shape: Sequence[int]) -> list[Expr]:
    """The outermost coordinate is not wrapped, since `flat` is within the shape wherever it matters."""
    digits = [div(flat, stride) for stride in row_major(tuple(shape))]
    return [
        mod(digit, n) if prod(shape[:i]) > 1 or n == 1 else digit
        for i, (digit, n) in enumerate(zip(digits, shape, strict=True))
    ]


def volume(variables: Iterable[Expr]) -> int:
    return prod(variable.extent for variable in variables)


def spread(flat: Expr, variables: Sequence[Expr]) -> dict[Expr, Expr]:
    """The value of each variable when they count together, row-major, as `flat`."""
    return dict(zip(variables, unflatten(flat, [variable.extent for variable in variables]), strict=True))


def together(variables: Sequence[Expr]) -> Expr:
    return flatten(variables, [variable.extent for variable in variables])


def inverse(offset: Expr, size: int, flat: Expr) -> Mapping[Expr, Expr] | None:
    """If `offset` visits each of `size` addresses once: the values of its variables at the address `flat`."""
    terms, constant = terms_of(offset)
    variables = list(terms)
    if constant or any(atom.op != "var" for atom in variables) or volume(variables) != size:
        return None
    return spread(flat, variables) if together(variables) is offset else None


def ceil_div(n: int, block: int) -> int:
    return -(-n // block)
