"""What a stretch of a Whittaker solve (`language/banded.py`) does to whichever state enters it.

Threads can then take their stretches at once: each sums its own up, the summaries carry the state
from one stretch to the next, and each thread takes the real steps from the state that it is given.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ....language import banded
from ...builder.kernel import KernelBuilder
from ...builder.values import Expr, const, select

Numbers = Sequence[Expr]


class Summary(NamedTuple):
    step: Callable[..., Any]
    """The recurrence that it serves, with so many `operands` and `states`."""
    operands: int
    states: int
    empty: Sequence[float]
    """Of a stretch with no places."""
    extended: Callable[[KernelBuilder, Numbers, Numbers, Expr], Numbers]
    """By one place, given its operands and whether it is the stretch's second."""
    applied: Callable[[KernelBuilder, Numbers, Numbers], Numbers]
    """The state that leaves the stretch, for one that enters it."""


class _Eliminated(NamedTuple):
    """A Kalman filter that starts from an exact but unknown level and slope, x.

    The level z and the slope s at which it leaves have the mean `A x + u` and the covariance C,
    and its places add a cost in x, of the form that `banded.eliminate` passes on.
    """

    zz: Expr = 1
    zs: Expr = 0
    sz: Expr = 0
    ss: Expr = 1
    determinant: Expr = 1
    """Those are A's."""
    uz: Expr = 0
    us: Expr = 0
    czz: Expr = 0
    czs: Expr = 0
    css: Expr = 0
    a: Expr = 0
    b: Expr = 0
    c: Expr = 0
    g: Expr = 0
    h: Expr = 0
    weight: Expr = 0
    weighted: Expr = 0
    """Of the second place, which x fixes exactly. A huge weight there would swamp a, b and c, and
    their determinant would be all rounding."""


def _eliminating(k: KernelBuilder, summary: Numbers, place: Numbers, is_second: Expr) -> Numbers:
    old = _Eliminated(*summary)
    weight, weighted = (k.let(select(is_second, 0, each)) for each in place)
    share = k.let(1 / (1 + weight * old.czz))
    gain, surprise = k.let(weight * share), k.let((weighted - weight * old.uz) * share)
    pull, gained = k.let(old.czs * gain), k.let(old.zz * gain)
    sz, ss = k.let(old.sz - pull * old.zz), k.let(old.ss - pull * old.zs)
    us = k.let(old.us + old.czs * surprise)
    css = k.let(old.css - pull * old.czs)
    czs = k.let(old.czs * share + css)
    return _Eliminated(
        zz=old.zz * share + sz,
        zs=old.zs * share + ss,
        sz=sz,
        ss=ss,
        determinant=old.determinant * share,
        uz=old.uz + old.czz * surprise + us,
        us=us,
        czz=(old.czz + old.czs) * share + czs,
        czs=czs,
        css=css + 1,
        a=old.a + gained * old.zz,
        b=old.b + gained * old.zs,
        c=old.c + old.zs * gain * old.zs,
        g=old.g + old.zz * surprise,
        h=old.h + old.zs * surprise,
        weight=select(is_second, place[0], old.weight),
        weighted=select(is_second, place[1], old.weighted),
    )


def _cost_after(k: KernelBuilder, summary: Numbers, cost: Numbers) -> Numbers:
    """With M = [[a, b], [b, c]], the new one is the inverse of `A M⁻¹ Aᵀ + C`.

    Adjugates stand in for the inverses, since M is singular until two places have had weight.
    """
    own = _Eliminated(*summary)
    zz, zs, sz, ss, weight, weighted = own.zz, own.zs, own.sz, own.ss, own.weight, own.weighted
    added = (own.a, own.b, own.c, own.g, own.h)
    a, b, c, g, h = (k.let(x + y) for x, y in zip(cost, added, strict=True))
    # M's determinant, and that many times the x of least cost.
    size = k.let(a * c - b * b + weight * ((a - b) + (c - b)))
    level = k.let(c * g - b * h + weighted * (c - b) + weight * (g - h))
    slope = k.let(a * h - b * g + weighted * (a - b) - weight * (g - h))
    a, b, c = (k.let(each + weight) for each in (a, b, c))
    g, h = k.let(g + weighted), k.let(h + weighted)

    # X = A adj(M) Aᵀ
    first, second = k.let(zz * c - zs * b), k.let(zs * a - zz * b)
    xzz, xzs = k.let(first * zz + second * zs), k.let(first * sz + second * ss)
    xss = k.let((sz * c - ss * b) * sz + (ss * a - sz * b) * ss)
    mixed = xss * own.czz - 2 * xzs * own.czs + xzz * own.css
    spread = own.czz * own.css - own.czs * own.czs
    inverse = k.let(1 / (own.determinant * own.determinant + mixed + size * spread))
    new_a, new_b, new_c = (
        k.let(each * inverse)
        for each in (xss + size * own.css, -(xzs + size * own.czs), xzz + size * own.czz)
    )
    level, slope = k.let(zz * level + zs * slope), k.let(sz * level + ss * slope)
    new_g = own.determinant * (ss * g - sz * h) + own.css * level - own.czs * slope
    new_h = own.determinant * (zz * h - zs * g) + own.czz * slope - own.czs * level
    return [
        new_a,
        new_b,
        new_c,
        new_g * inverse + new_a * own.uz + new_b * own.us,
        new_h * inverse + new_b * own.uz + new_c * own.us,
    ]


def _substituting(k: KernelBuilder, summary: Numbers, place: Numbers, _: Expr) -> Numbers:
    """The step is affine. So it is followed for a level of 1, for a slope of 1, and for neither."""
    (b, c, h), zero = place, const(0, "float64")
    followed = ((zero, summary[:2]), (zero, summary[2:4]), (h, summary[4:]))
    return [x for term, state in followed for x in banded.substitute(b, c, term, state)]


def _state_after(k: KernelBuilder, summary: Numbers, state: Numbers) -> Numbers:
    level, slope = state
    return [summary[i] * level + summary[2 + i] * slope + summary[4 + i] for i in range(2)]


SUMMARIES = (
    Summary(banded.eliminate, 2, 5, _Eliminated(), _eliminating, _cost_after),
    Summary(banded.substitute, 3, 2, (1, 0, 0, 1, 0, 0), _substituting, _state_after),
)
