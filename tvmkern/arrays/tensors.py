"""PyTorch's tensors, as operands and as results. PyTorch is used only if the caller imported it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from .._errors import DeviceError
from ..language import dtypes
from ..runtime import devices, streams
from ..runtime.backend import Backend
from ..runtime.context import Context
from ..runtime.layout import CleanCopy, Layout, View


def is_tensor(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ()))


@lru_cache(maxsize=1024)
def _tensor_maker(layout: Layout, backend: Backend) -> Callable[[], Any]:
    """PyTorch is quickest when it is given strides, and a device that it need not parse."""
    torch = sys.modules["torch"]
    strides = torch.empty_permuted(layout.shape, layout.order, device="meta").stride()
    kind = {"dtype": getattr(torch, layout.dtype), "device": torch.device(str(backend))}
    return partial(torch.empty_strided, layout.shape, strides, **kind)


class TorchContext(Context):
    """Results come from PyTorch's allocator, which knows about its streams."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, streams.of_torch(backend.index) if backend.kind == "cuda" else 0)

    def empty(self, layout: Layout) -> View:
        try:
            tensor = _tensor_maker(layout, self.backend)()
        except sys.modules["torch"].cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return View(self.backend, tensor.data_ptr(), layout, tensor)

    def export(self, view: View) -> Any:
        return view.owner


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing the caller. PyTorch tells that from 2.3 on."""
    compiler = getattr(sys.modules["torch"], "compiler", None)
    return bool(hasattr(compiler, "is_dynamo_compiling") and compiler.is_dynamo_compiling())  # type: ignore[union-attr]


def may_be_recording(torch: Any) -> bool:
    """Whether anything is watching PyTorch's operations. It would not see our kernels."""
    return bool(
        torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch.autograd.forward_ad._current_level >= 0
    )


def _refuse_recording(torch: Any, x: Any) -> None:
    modes = torch._C._TorchDispatchModeKey
    if torch._C._is_tracing() or any(map(torch._C._get_dispatch_mode, (modes.PROXY, modes.FAKE))):
        raise TypeError(
            "tvmkern's operations cannot be traced (torch.jit.trace, torch.export, make_fx); "
            "call them outside the traced function"
        )
    if torch.autograd.forward_ad.unpack_dual(x).tangent is not None:
        raise TypeError("a tensor with a forward gradient is not supported; pass x.detach()")


def address_of_tensor(x: Any) -> int:
    """0 for one that has no memory of its own, such as inside `torch.vmap`."""
    try:
        return x.data_ptr()  # type: ignore[no-any-return]
    except RuntimeError:
        return 0


def refuse_gradient(x: Any) -> None:
    if x.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise TypeError(
            "a tensor that requires grad is not supported, since tvmkern has no gradients; "
            "pass x.detach(), or call it under torch.no_grad()"
        )


def adopt(x: Any) -> View:
    torch = sys.modules["torch"]
    refuse_gradient(x)
    if x.is_nested:
        raise TypeError("a nested tensor is not supported; pass x.to_padded_tensor(torch.nan)")
    if x.layout != torch.strided:
        raise TypeError(f"a tensor of layout {x.layout} is not supported; pass x.to_dense()")
    if not (x.is_cpu or x.is_cuda):
        raise DeviceError(f"a tensor on {x.device} is not supported; pass x.cpu() and device=")
    if may_be_recording(torch):
        _refuse_recording(torch, x)
    if x.numel() and not address_of_tensor(x):
        raise TypeError(
            f"this {type(x).__name__} has no memory of its own, as in torch.vmap or a tensor "
            "subclass that wraps another; pass a plain tensor"
        )
    dtype, clean = dtypes.name_of(x.dtype), x.resolve_neg()
    if clean.data_ptr() % dtypes.ITEMSIZE[dtype]:
        clean = clean.clone()
    backend, layout = devices.resolve(str(x.device)), Layout.of(clean.shape, clean.stride(), dtype)
    if clean is x:
        return View(backend, x.data_ptr(), layout, x)
    return CleanCopy(backend, clean.data_ptr(), layout, clean, writable=False)


def mark_written(view: View) -> None:
    """If the memory is a tensor's, autograd must know that what it saved of it has changed."""
    owner = view.owner.array if isinstance(view.owner, streams.Borrowed) else view.owner
    if is_tensor(owner) and not owner.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(owner)
