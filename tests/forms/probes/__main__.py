"""Prints, as JSON, what the forms make of each probe."""

import json

from tvmkern.compiler.lower import expression
from tvmkern.expressions.compose import express
from tvmkern.expressions.scope import LONGEST_RUN
from tvmkern.schedules.forms import claim
from tvmkern.selection import select
from tvmkern.store.targets import Target

from ..graphs import FUSED, UNFIT
from . import by_hand, inlining, mutants, wrapping

everything = select([], [], Target.parse("cpu:aarch64"))
primitives = [each for each in everything if each.family not in ("elementwise", "line")]
found = {
    "primitives": {
        str(each): [each.family, claim(expression(each)(LONGEST_RUN))] for each in primitives
    },
    "graphs": {name: claim(express(case.graph)) for name, case in (FUSED | UNFIT).items()},
    "mutants": mutants.claims(),
    "refusals": by_hand.refusals(),
    "short cuts": by_hand.short_cuts(),
    "inlining": inlining.outcomes(),
    "said not to wrap": wrapping.is_said_not_to_wrap(),
}
print(json.dumps(found))
