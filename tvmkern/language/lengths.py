"""Which of a kernel's lines are sure to be equally long, whatever the shapes of a call."""

from __future__ import annotations

from collections.abc import Iterator

from .kernel import LINE, KernelGraph, Reference

_OWN_LENGTH = ("slice", "repeat", "positions", "concatenate", "correlate")


def lengths(graph: KernelGraph) -> dict[Reference, str]:
    """For each line, the symbol that stands for its length; the first is "n". A value has none."""
    first: dict[Reference, Reference] = {}

    def root(line: Reference) -> Reference:
        return line if first[line] == line else root(first[line])

    for result, others in _lines(graph):
        if lines := [each for each in others if each == result or each in first]:
            first.setdefault(result, result)
            roots = {root(each) for each in (result, *lines)}
            first |= dict.fromkeys(roots, min(roots))
    least = min(first, default=None)
    return {line: "n" if root(line) == least else f"n{root(line)[0]}" for line in first}


def _lines(graph: KernelGraph) -> Iterator[tuple[Reference, list[Reference]]]:
    """Each result, with all that it is as long as if any of that is a line."""
    for at, row in enumerate(graph.rows):
        own = (at, 0)
        if row.kind in ("iterate", "recur"):
            states, updates = row.loop
            for index, pair in enumerate(zip(states, updates, strict=True)):
                yield (at, index), [*pair, *(states if row.kind == "recur" else ())]
        elif row.kind == "rank":
            yield from (((at, index), [row.inputs[1]]) for index in range(2))
        elif row.op in _OWN_LENGTH or row.detail == LINE:
            yield own, [own, *(row.inputs if row.op == "state" else ())]
        elif row.kind != "reduce":
            yield own, [*row.inputs[row.op == "take" :]]
