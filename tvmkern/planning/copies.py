"""Copying a view outside any operation."""

from __future__ import annotations

from functools import lru_cache

from ..runtime.backend import Backend
from ..runtime.context import Context, Runner
from ..runtime.layout import Layout, View
from . import maps
from .planner import Modules, Planner


def assign(context: Context, out: View, source: View) -> View:
    """`out[...] = source`. The two must not overlap."""
    places = ((view.layout, view.address & 15) for view in (source, out))
    _runner(context.backend, *places)([source.address, out.address], context.stream)
    return out


def dense(context: Context, view: View, layout: Layout | None = None) -> View:
    """A copy in a dense `layout`; by default, with the axes in the same order."""
    return assign(context, context.empty(layout or view.layout.compact()), view)


@lru_cache(maxsize=256)
def _runner(backend: Backend, *places: tuple[Layout, int]) -> Runner:
    planner = Planner(Modules(backend))
    source, out = (planner.given(View(backend, skew, layout, None)) for layout, skew in places)
    maps.assign(planner, out, source)
    return planner.finish().bind(Context(backend))
