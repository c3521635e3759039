"""A stand-in for a CUDA device, so that device faults fail on a CPU. It is not a GPU.

A tensor is on the stand-in if its storage is marked. It then says that it is on `cuda:0`, and is held to CUDA's rules:
no mixing with the host's tensors or generators, and no `.numpy()`. As on Apple's MPS, there is no float64.
Calls that make the host wait for the device are counted. The CPU does the sums, and nothing is compiled.
"""

import contextlib
import sys
import traceback
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import lightning  # noqa: F401 (it must be imported before torch is patched)
import torch
import torch._dynamo
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICE, HOST = torch.device("cuda", 0), torch.device("cpu")
PEAK_BYTES, TOTAL_BYTES = 123_456_789, 80 * 2**30

_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "__repr__", "equal"}
_SHAPED_BY_VALUES = {"nonzero", "unique", "bincount", "masked_select", "argwhere", "allclose"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "grad", "expand_as", "view_as"}
_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
_NESTED = (tuple, list, dict)
_Generator, _autocast = torch.Generator, torch.autocast.__init__
_by_device = torch._C._group_tensors_by_device_and_dtype


def leaves(value):
    """Torch's `tree_leaves` would take a third of a run's time."""
    found = []
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, _NESTED) else (value,):
        found += leaves(part) if isinstance(part, _NESTED) else (part,)
    return found


def is_on_device(value):
    with torch._C.DisableTorchFunction():
        return isinstance(value, Tensor) and hasattr(value.untyped_storage(), "is_on_the_stand_in")


def _mark(result):
    for tensor in leaves(result):
        if isinstance(tensor, Tensor):
            if tensor.dtype == torch.float64:
                raise TypeError("Cannot convert a Tensor to float64 dtype as the stand-in doesn't support float64.")
            tensor.untyped_storage().is_on_the_stand_in = True
    return result


def _is_cuda(device):
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and device.index:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return device.type == "cuda"


class _DeviceGenerator(_Generator):
    """As on a GPU, a seed gives other numbers than the CPU's."""

    def manual_seed(self, seed):
        return super().manual_seed(seed ^ 0x5EED)


class _AnyGenerator(type):
    def __instancecheck__(cls, value):
        return isinstance(value, _Generator)

    def __call__(cls, device="cpu"):
        return _DeviceGenerator() if _is_cuda(device) else _Generator()


class StandIn(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = Counter()  # by the call, and the line of Enso's that led to it
        self.calls = Counter()  # of the operations that ran on the device
        self.generator = _DeviceGenerator().manual_seed(0)

    def _wait(self, why):
        frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe()))
        file, line = next((at for at in frames if "/enso/" in at[0]), ("a library", 0))
        self.waits[f"{why} at {file.rpartition('/enso/')[2]}:{line}"] += 1

    def _move(self, tensor, to_device, dtype=None, non_blocking=False, copy=False):
        crosses = to_device != is_on_device(tensor)
        if crosses and not (to_device and non_blocking):
            self._wait("upload" if to_device else "download")
        moved = tensor.to(dtype or tensor.dtype, copy=copy or crosses)
        return _mark(moved) if to_device else moved

    def _to(self, tensor, *args, copy=False, **kwargs):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        like = args[0] if args and isinstance(args[0], Tensor) else None if device else tensor
        return self._move(tensor, _is_cuda(device) if like is None else is_on_device(like), dtype, non_blocking, copy)

    def _check_mixing(self, name, args, tensors):
        if name in _INDEXING:  # the host may index the device, and not the reverse
            indices = [one for one in leaves(args[1]) if isinstance(one, Tensor | list)]
            if not is_on_device(args[0]) and any(is_on_device(one) and one.ndim for one in indices):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
            if any(one.dtype == torch.bool or not is_on_device(one) for one in indices):
                self._wait("index")
            tensors = [args[0], *(one for one in args[2:3] if indices and isinstance(one, Tensor))]
        if name == "copy_" and is_on_device(args[0]) != is_on_device(args[1]):
            self._wait("copy")
        on_host = [one for one in tensors if not is_on_device(one)]
        writes_to_host = name.endswith("_") and not name.endswith("__") and any(one is args[0] for one in on_host)
        if name not in _MAY_MIX and len(on_host) < len(tensors) and (writes_to_host or any(t.ndim for t in on_host)):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu!")

    def _run_on_device(self, function, args, kwargs):
        """With the device's own random numbers, which leave the host's alone."""
        if type(kwargs.get("generator")) is _Generator:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if not any(word in function.__name__ for word in ("rand", "normal", "uniform", "exponential", "dropout")):
            return _mark(function(*args, **kwargs))
        of_host = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            return _mark(function(*args, **kwargs))
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(of_host)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            attribute, value = getattr(function.__self__, "__name__", ""), function(*args)
            said = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
            return value if not is_on_device(args[0]) else said[attribute] if attribute in said else _mark(value)
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if name == "to":
            return self._to(*args, **kwargs)
        if name == "pin_memory":  # which a CUDA build of torch would ask the driver for
            return args[0]
        if name in ("cpu", "cuda"):
            return self._move(args[0], name == "cuda")
        tensors = [one for one in leaves((args, kwargs)) if isinstance(one, Tensor)]
        on_device = any(map(is_on_device, tensors))
        if on_device:
            if name in ("numpy", "__array__"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
            by_repeats = name == "repeat_interleave" and len(tensors) > 1
            if name in _READS or name in _SHAPED_BY_VALUES or by_repeats:
                self._wait(name)
            self._check_mixing(name, args, tensors)
            on_device = is_on_device(args[0]) if name in ("copy_", *_INDEXING) else name not in _MAY_MIX - {"grad"}
            on_device = on_device or (name in ("expand_as", "view_as") and is_on_device(args[0]))
        if kwargs.get("device") is not None and _is_cuda(kwargs["device"]):
            kwargs["device"], on_device = HOST, True
        elif kwargs.get("device") is not None:
            on_device = False
        if name in _FROM_DATA:
            data = args[name == "new_tensor"]
            made = function(*args, **kwargs)
            return made if is_on_device(made) and on_device else self._from_data(made, data, on_device)
        if not on_device:
            if isinstance(kwargs.get("generator"), _DeviceGenerator):
                raise RuntimeError("Expected a 'cpu' device type for generator but found 'cuda'")
            return function(*args, **kwargs)
        self.calls[name] += 1
        return self._run_on_device(function, args, kwargs)

    def _from_data(self, made, data, on_device):
        """`made` may share the memory of `data`, which must stay where it is."""
        return _mark(made) if on_device and is_on_device(data) else self._move(made, on_device)


def _checked(result):
    def call(device=None):
        if device is not None and not _is_cuda(device):
            raise ValueError(f"Expected a cuda device, but got: {device}")
        return result

    return call


def _grouped_by_device(lists, with_indices=False):
    groups = {}
    for place in (DEVICE, HOST):
        rows = [at for at, one in enumerate(lists[0]) if is_on_device(one) == (place == DEVICE)]
        some = [[part[at] for at in rows] if part else part for part in lists]
        for (_, dtype), (parts, indices) in _by_device(some, with_indices).items() if rows else ():
            groups[place, dtype] = parts, [rows[at] for at in indices]
    return groups


def _autocast_on_the_cpu(self, device_type, *args, **kwargs):
    _autocast(self, "cpu", *args, **kwargs)


def _forget_what_was_made_for_a_device():
    """Such as a compiled step, which here is the plain one."""
    for name, module in list(sys.modules.items()):
        if name.startswith(("enso.methods", "enso.models", "enso.losses")) and hasattr(module, "torch"):
            for part in vars(module).values():
                if getattr(part, "__module__", None) == name:
                    getattr(part, "cache_clear", int)()


@contextlib.contextmanager
def stand_in_gpu():
    mode = StandIn()
    properties = SimpleNamespace(name="Stand-in", total_memory=TOTAL_BYTES, major=7, minor=5)
    cuda = {
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "_lazy_init": lambda: None,
        "empty_cache": lambda: None,
        "is_current_stream_capturing": lambda: False,
        "is_bf16_supported": lambda including_emulation=True: True,
        "manual_seed": mode.generator.manual_seed,
        "manual_seed_all": mode.generator.manual_seed,
        "get_rng_state_all": lambda: [mode.generator.get_state()],
        "set_rng_state_all": lambda states: mode.generator.set_state(states[0]),
        "set_device": _checked(None),
        "synchronize": _checked(None),
        "max_memory_allocated": _checked(PEAK_BYTES),
        "get_device_name": _checked(properties.name),
        "get_device_properties": _checked(properties),
        "get_device_capability": _checked((properties.major, properties.minor)),
    }
    with (
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch.object(torch, "Generator", _AnyGenerator("Generator", (), {})),
        mock.patch.object(torch, "compile", lambda function, **_: function),
        mock.patch.object(torch.autocast, "__init__", _autocast_on_the_cpu),
        mock.patch.object(torch._C, "_group_tensors_by_device_and_dtype", _grouped_by_device),
        mode,
    ):
        try:
            _forget_what_was_made_for_a_device()
            yield mode
        finally:
            _forget_what_was_made_for_a_device()
