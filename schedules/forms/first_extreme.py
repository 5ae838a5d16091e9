"""The form of an argmin or argmax, for which the templates have short cuts.

extreme[o, b, c]  the most extreme term of a run
place[o, b, c]    the least of Select(the term is that extreme, offset[k], past the run's end)
total[o, 0, c]    of the pairs (extreme, position[b, place]), the most extreme and earliest
"""

from __future__ import annotations

import math
from itertools import permutations, product

from tvm import te, tirx

from ..builder.nodes import same, substituted
from ..builder.values import cast
from .comparisons import are_alike, evaluate, samples
from .matching import axes, require
from .stages import ReduceStage


def check_first_extreme(
    extreme: ReduceStage,
    place: ReduceStage,
    total: ReduceStage,
    offset: te.Tensor,
    position: te.Tensor,
) -> None:
    require(extreme.is_idempotent and place.is_min, "an extreme is found, then its least offset")
    _check_search(extreme, place, offset)
    (o, _, c), b = axes(total.tensor), total.index
    pair = [extreme.tensor(o, b, c), position(b, cast("int64", place.tensor(o, b, c)))]
    require(same(total.sources, pair), "the total takes each run's extreme and its position")
    _check_ties(extreme, total)


def _check_search(extreme: ReduceStage, place: ReduceStage, offset: te.Tensor) -> None:
    (search,), rule = place.sources, "the second pass finds the terms that equal the extreme"
    require(isinstance(search, tirx.Select) and same(search.true_value, offset(place.index)), rule)
    for nowhere in (search.false_value, *place.combiner.identity_element):
        require(isinstance(nowhere, tirx.IntImm) and nowhere.value >= offset.shape[0].value, rule)
    term = substituted(extreme.sources[0], extreme.variables, place.variables)
    leaves = [term, extreme.tensor(*axes(place.tensor))]
    skips_nan = extreme.choose([0], [math.nan]) == [0]
    for value, other in product(samples(extreme.dtypes[0]), repeat=2):
        (best,) = extreme.choose([value], [other])
        if not (skips_nan and math.isnan(best)):  # a run of skipped terms has no place to find
            require(
                evaluate(search.condition, leaves, [value, best]) == are_alike(value, best), rule
            )


def _check_ties(extreme: ReduceStage, total: ReduceStage) -> None:
    for values in product(samples(extreme.dtypes[0]), repeat=2):
        (best,) = extreme.choose([values[0]], [values[1]])
        for positions in permutations((0, 1)):
            a, b = zip(values, positions, strict=True)
            earliest = min(position for value, position in (a, b) if are_alike(value, best))
            found, position = total.choose(a, b)
            is_right = found is not None and are_alike(found, best) and position == earliest
            require(is_right, "the total keeps the more extreme pair, or on a tie the earlier")
