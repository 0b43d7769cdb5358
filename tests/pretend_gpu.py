"""A stand-in for a CUDA device, which computes on the CPU and objects where a real one would."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from striate.training import step
from striate.training.backend import Backend

_WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_ACROSS = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "is_same_size"}
_INDEXING = {"__getitem__", "__setitem__"}  # which take indices from the CPU


class Graphs(TorchDispatchMode):
    """Like a CUDA graph it runs no Python again, keeps the numbers that it saw, and hands no value back."""

    def __init__(self, device="cpu"):
        super().__init__()
        self.device, self.replays, self.capturing = device, 0, False

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = keywords or {}
        by_numbers = operation is torch.ops.aten.index.Tensor and all(
            index is None or index.dtype == torch.int64 for index in arguments[1]
        )
        assert by_numbers or not _WAITING & {*operation.tags}, f"{operation} would wait for the GPU"
        given = dict(zip((a.name for a in operation._schema.arguments), arguments, strict=False)) | keywords
        for argument in operation._schema.arguments:
            if "running" in argument.name or (argument.alias_info and argument.alias_info.is_write):
                self.before += [(t, t.clone()) for t in _tensors(given.get(argument.name))]
        results = operation(*arguments, **keywords)
        self.calls.append((operation, arguments, keywords, results))
        return results

    def rehearse(self, work):
        return work()

    def capture(self, work):
        self.calls, self.before = calls, _ = [], []
        with torch.random.fork_rng([]), mock.patch.object(self, "capturing", True), self:
            result = work()
        with torch._C.DisableTorchFunction():
            for tensor, value in reversed(self.before):  # capturing does none of the work
                tensor.data.copy_(value)

        def replay():
            self.replays += 1
            with torch.no_grad(), torch._C.DisableTorchFunction():
                for operation, arguments, keywords, results in calls:
                    fresh = results if operation.is_view else operation(*arguments, **keywords)
                    for kept, new in zip(tree_leaves(results), tree_leaves(fresh), strict=True):
                        if kept is not None and new is not None and kept is not new:
                            kept.data.copy_(new)

        return replay, result


class Device(TorchFunctionMode):
    """Marks the memory that would be on the GPU, and checks each call's tensors against the marks."""

    def __init__(self, graphs):
        super().__init__()
        self.graphs = graphs

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        name = (function.__self__ if function.__name__ == "__get__" else function).__name__
        given = _tensors((arguments, keywords))
        there = any(map(_is_there, given))
        if there and name in ("device", "is_cuda", "is_cpu"):
            return {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False}[name]
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, *arguments, **keywords)
        if (device := keywords.get("device")) is not None and (there := _is_cuda(device)):
            keywords["device"] = "cpu"
            if name in ("tensor", "as_tensor"):
                self._cross()
                return _put(function(*arguments, **keywords).clone())
        elif there and device is None and name not in _ACROSS:
            self._check(name, given, keywords)
        results = function(*arguments, **keywords)
        for result in _tensors(results) if there and name != "copy_" else ():
            if not any(result is tensor for tensor in given):
                _put(result)
        return results

    def _check(self, name, given, keywords):
        assert name not in ("numpy", "__array__"), "NumPy cannot read a GPU's memory"
        assert keywords.get("generator") is None, f"{name} was given the CPU's generator"
        if any(tensor.ndim and not _is_there(tensor) for tensor in given):
            assert name in _INDEXING and _is_there(given[0]), f"{name} was given tensors on two devices"
            self._cross()
        assert _is_there(given[0]) or not name.endswith("_") or name.endswith("__"), f"{name} on the CPU"
        if name in ("new_tensor", "tolist"):
            self._cross()

    def _cross(self):
        assert not self.graphs.capturing, "a graph cannot hold a copy between the CPU and the GPU"

    def _moved(self, name, tensor, *arguments, **keywords):
        named = [it for it in (keywords.pop("device", None), *arguments) if isinstance(it, Place)]
        there = _is_cuda(named[0]) if named else name == "cuda" or (name == "to" and _is_there(tensor))
        if named and not there and not isinstance(named[0], Tensor) and torch.device(named[0]).type != "cpu":
            return tensor.to(named[0])
        if there != _is_there(tensor):
            self._cross()
            keywords["copy"] = True
        arguments = ["cpu" if isinstance(it, str | torch.device) else it for it in arguments]
        result = tensor.to(*arguments, **keywords)
        return _put(result) if there else result


Place = str | torch.device | Tensor


def _is_cuda(place):
    return _is_there(place) if isinstance(place, Tensor) else torch.device(place).type == "cuda"


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _memory(tensor):
    tensor = torch.func.debug_unwrap(tensor)
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def _is_there(tensor):
    return not torch.nn.parameter.is_lazy(tensor) and hasattr(_memory(tensor), "on_gpu")


def _put(tensor):
    _memory(tensor).on_gpu = True
    return tensor


@contextmanager
def pretend_gpu():
    """Striate finds a GPU while the block runs. Yields its graphs."""
    graphs, choose = Graphs("cuda"), Backend.choose

    def with_gpu(*arguments, **keywords):
        with mock.patch.object(torch.cuda, "is_available", lambda: True):
            return choose(*arguments, **keywords)

    with (
        mock.patch.object(Backend, "choose", with_gpu),
        mock.patch.object(step, "CudaGraphs", lambda: graphs),
        mock.patch.object(torch.cuda, "is_bf16_supported", lambda **_: False),
        Device(graphs),
    ):
        yield graphs
