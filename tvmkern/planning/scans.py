"""Planning a scan."""

from __future__ import annotations

from ..language import dtypes
from ..language.graph import Node
from ..language.kernel import Kernel
from ..runtime.layout import Layout, View
from .maps import as_lines, assign, conversion
from .planner import Planner


def plan(planner: Planner, node: Node, x: View, out: View | None) -> list[View]:
    result, flattens = node.outputs[0].dtype, node.flattens
    layout = Layout.dense((x.layout.size,), result) if flattens else x.layout.compact(result)
    # A signed sum that keeps its width wraps to the same bits as an unsigned one.
    wraps = result in dtypes.INTEGERS and node.primitive.adds
    bits = dtypes.unsigned(result) if wraps else result
    in_result = Kernel(node.op, bits, bits)
    planner.modules.foresee(in_result, conversion(x.dtype, result))
    keeps_bits = x.dtype == result or (
        x.dtype in dtypes.INTEGERS and dtypes.unsigned(x.dtype) == bits
    )
    is_readable = x.layout.is_c_contiguous if flattens else x.layout.is_dense
    is_direct = is_readable and (keeps_bits or dtypes.sums_directly(x.dtype, result))
    target = planner.output(layout, out, x, in_place=is_direct)
    if not layout.size:
        return [target]
    kernel = Kernel(node.op, x.dtype, result) if is_direct and not keeps_bits else in_result
    if not is_direct:  # the input is converted into the output, and scanned there
        assign(planner, target.seen_as(Layout.dense(x.shape, result)) if flattens else target, x)
        x = target
    _, lines = as_lines(planner, target, [0] if flattens else node.axes)
    planner.launch(kernel, [x, target], **lines._asdict(), **node.options)
    return [target]
