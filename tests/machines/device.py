"""A pretend GPU, for a machine that has none.

Tensors stay in main memory, and their storage remembers where Python was told they are. One of torch's modes answers
Python's questions and keeps CUDA's and MPS's rules. A second one sees the kernels below it, also in the backward pass,
and so finds the waits that no name gives away. Neither knows of real kernels, memory, NCCL or `torch.compile`.
"""

import sys
import threading
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
import torch._dynamo  # it looks for GPUs when it is imported, and must find none
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

CPU, aten = torch.device("cpu"), torch.ops.aten
MOVES = {"to", "cpu", "cuda", "type_as"}
INDEXING = {"__getitem__", "__setitem__"}
RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
UNCHECKED = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "grad", "_parse_to"}
# Their lengths belong on the CPU, and they return them there. By name: that argument's place, and that result's.
PACKING = {"_pack_padded_sequence": (1, 1), "_pad_packed_sequence": (1, 1)} | dict.fromkeys(RECURRENT, (1, None))
READ_ON_CPU_ALONE = {"one_hot", "embedding_bag", *PACKING}  # their CUDA kernels look at no value from the host
PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "linear"}
NOT_DETERMINISTIC = {  # on CUDA, by the documentation of torch.use_deterministic_algorithms
    aten._adaptive_avg_pool2d_backward,
    aten.adaptive_max_pool2d_backward,
    aten.nll_loss2d_forward,
    aten._ctc_loss_backward,
    aten.grid_sampler_2d_backward,
    aten.histc,
    aten.put_,
}


def tensors_of(value):
    if isinstance(value, Tensor):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [tensor for item in items for tensor in tensors_of(item)]


def _holder(tensor):
    has_storage = tensor.layout is torch.strided and not torch.nn.parameter.is_lazy(tensor)
    return tensor.untyped_storage() if has_storage else tensor


def place_of(tensor):
    return vars(_holder(tensor)).get("pretends", CPU)


def _on(place, result, but=()):
    for tensor in tensors_of(result) if place != CPU else ():
        if not any(tensor is other for other in but):
            if place.type == "mps" and tensor.dtype is torch.float64:
                raise TypeError("MPS has no float64")
            _holder(tensor).pretends = place
    return result


def _numbered(device):
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    return device if device.type in ("cpu", "meta") else torch.device(device.type, device.index or 0)


class Device(TorchFunctionMode):
    """`waits` lists the lines of trainkit at which a host would have waited."""

    def __init__(self, kind="cuda", count=1):
        self.kind, self.waits = kind, []
        self.generators = [torch.Generator() for _ in range(count)]
        self.cudnn_dropout = None  # a generator, which lasts until the device's own is set
        self.running = threading.local()  # the call whose kernels are running, and its place

    def wait(self, why):
        frame = sys._getframe()
        while frame.f_back and not frame.f_globals.get("__name__", "").startswith("trainkit."):
            frame = frame.f_back
        self.waits.append(f"{frame.f_globals['__name__']}:{frame.f_lineno} {why}")

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function, args[0])
        tensors, asked = tensors_of((args, kwargs)), kwargs.get("device")
        if name in MOVES and not tensors[0].is_meta:
            return self._move(name, *args, **kwargs)
        places = list(map(place_of, tensors))
        place = _numbered(asked) if asked is not None else next((one for one in places if one != CPU), CPU)
        if name == "pin_memory":
            if place != CPU:
                raise RuntimeError("only a tensor on the CPU can be pinned")
            return args[0].clone()
        if place.type == "meta" or (place == CPU and asked is None):
            return function(*args, **kwargs)
        if asked is not None:
            kwargs["device"] = "cpu"
        if name in ("tensor", "as_tensor", "new_tensor") and not (isinstance(args[-1], Tensor) and places[-1] == place):
            if place != CPU or any(one != CPU for one in places):
                self.wait("a copy of values")
            return _on(place, function(*args, **kwargs).clone())
        if place == CPU:
            return function(*args, **kwargs)
        if asked is None:
            self._check(name, args, kwargs, tensors, place)
        return self._run(function, name, args, kwargs, tensors, place)

    def _attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if name in ("device", "is_cpu", "is_cuda", "is_mps") and (place := place_of(tensor)) != CPU:
            return place if name == "device" else name == f"is_{place.type}"
        return _on(place_of(tensor), value) if name == "grad" and value is not None else value

    def _move(self, name, tensor, *args, **kwargs):
        source = place = place_of(tensor)
        dtype, flags = tensor.dtype, [kwargs.get("non_blocking"), *(one for one in args if isinstance(one, bool))]
        for given in (*args, *kwargs.values(), *[name] * (name in ("cpu", "cuda") and not args)):
            if isinstance(given, Tensor):
                place, dtype = place_of(given), given.dtype
            elif isinstance(given, str | torch.device):
                place = _numbered(given)
            elif isinstance(given, torch.dtype):
                dtype = given
        if place.type == "meta":
            return tensor.to(place)
        if place != source and not any(flags):
            self.wait(f"a copy to {place.type}")
        layout = kwargs.get("memory_format", torch.preserve_format)
        return _on(place, tensor.to(dtype, copy=place != source or kwargs.get("copy", False), memory_format=layout))

    def _check(self, name, args, kwargs, tensors, place):
        if name in PACKING and isinstance(lengths := args[PACKING[name][0]], Tensor) and lengths.dtype is torch.int64:
            if place_of(lengths) != CPU:
                raise RuntimeError(f"{name}: the lengths must be on the CPU")
            tensors = [tensor for tensor in tensors if tensor is not lengths]
        if name in INDEXING and place_of(args[0]) != CPU:
            if any(place_of(index) == CPU and index.dim() for index in tensors_of(args[1])):
                self.wait("a copy of indices")
            tensors = tensors_of([args[0], *args[2:]])
        takes_number = name not in ("stack", "cat")  # elsewhere, a CPU tensor without dimensions counts as a number
        is_written = (name.endswith("_") and not name.endswith("__")) or name in ("__iadd__", "__isub__", "__imul__")
        strays = [one for one in tensors if place_of(one) != place]
        strays = [one for one in strays if one.dim() or not takes_number or (is_written and one is args[0])]
        if strays and name not in UNCHECKED:
            raise RuntimeError(f"{name}: expected all tensors on {place}, but one is on {place_of(strays[0])}")
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError(f"a tensor on {place} is no NumPy array; call cpu() first")
        if name in ("numpy", "tolist", "__repr__") or (name == "copy_" and place_of(args[0]) != place_of(args[1])):
            self.wait(name)
        if name in PRODUCTS and not tensors[0].is_floating_point():
            raise RuntimeError(f"{name}: {place.type} multiplies no matrices of whole numbers")
        if name == "binary_cross_entropy" and place.type == "cuda" and torch.is_autocast_enabled("cuda"):
            raise RuntimeError("binary_cross_entropy is unsafe to autocast")

    def _run(self, function, name, args, kwargs, tensors, place):
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"{name}: expected a generator on {place.type}")
        generator, passes_gradients = self.generators[place.index], True
        if name in RECURRENT and place.type == "cuda":
            num_layers, dropout, passes_gradients = args[5:8] if isinstance(args[3], list) else args[4:7]
            if passes_gradients and dropout and num_layers > 1:
                if self.cudnn_dropout is None:
                    self.cudnn_dropout = torch.Generator().manual_seed(
                        int(torch.randint(2**31, (), generator=generator))
                    )
                generator = self.cudnn_dropout
        before, self.running.call = getattr(self.running, "call", None), (name, generator)
        try:
            with _Kernels(self) if before is None else ExitStack():
                result = function(*args, **kwargs)
        except IndexError as error:
            if name in ("cross_entropy", "nll_loss", "embedding"):
                raise RuntimeError("device-side assert triggered") from error
            raise
        finally:
            self.running.call = before
        if not passes_gradients and result[0].requires_grad:
            result[0].register_hook(_refuse_eval_mode)
        stay = [result[PACKING[name][1]]] if name in PACKING and PACKING[name][1] else []
        return _on(place, result, but=[*tensors, *stay])

    @contextmanager
    def installed(self):
        """In this thread, and in those that start meanwhile."""
        begin_thread, begin_autocast, is_autocast = (
            threading.Thread._bootstrap_inner,
            torch.autocast.__init__,
            torch.is_autocast_enabled,
        )

        def in_thread(thread):
            with self:
                begin_thread(thread)

        def setting(change):
            def changed(*args):
                self.cudnn_dropout = None
                change(*args)

            return changed

        def generator(device):
            return self.generators[_numbered(device).index]

        module = {
            "device_count": self.generators.__len__,
            "get_device_name": lambda device=None: "pretend",
            "max_memory_allocated": lambda device=None: 2**20,
            "get_rng_state": lambda device=self.kind: generator(device).get_state(),
            "set_rng_state": setting(lambda state, device=self.kind: generator(device).set_state(state)),
            "manual_seed": setting(self.generators[0].manual_seed),
            "manual_seed_all": setting(lambda seed: [one.manual_seed(seed) for one in self.generators]),
        }
        location = (0, lambda storage: str(vars(storage).get("pretends", "")), lambda storage, where: None)
        with (
            mock.patch.multiple(getattr(torch, self.kind), create=True, **module),
            mock.patch("torch.backends.cudnn.is_acceptable", lambda tensor: False),  # in a build with CUDA too
            mock.patch("torch.backends.mps.is_available", lambda: self.kind == "mps"),
            mock.patch("torch.serialization._package_registry", [location, *torch.serialization._package_registry]),
            mock.patch("torch.autocast.__init__", lambda it, device_type, *a, **k: begin_autocast(it, "cpu", *a, **k)),
            mock.patch("torch.is_autocast_enabled", lambda device_type=None: is_autocast("cpu")),
            mock.patch("threading.Thread._bootstrap_inner", in_thread),
            mock.patch.dict("os.environ", TRAINKIT_DEVICE=self.kind),
            self,
        ):
            yield self


def _refuse_eval_mode(gradient):
    raise RuntimeError("cudnn RNN backward can only be called in training mode")


class _Kernels(TorchDispatchMode):
    """Below one call that Python made on the device."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        (name, generator), kwargs, tags = self.device.running.call, kwargs or {}, kernel.tags
        if kernel.overloadpacket in NOT_DETERMINISTIC and torch.are_deterministic_algorithms_enabled():
            raise RuntimeError(f"{kernel.overloadpacket.__name__} does not have a deterministic implementation")
        if name not in READ_ON_CPU_ALONE and _reads_values(kernel, args, kwargs):
            self.device.wait(f"{name}, in {kernel.overloadpacket.__name__}")
        if torch.Tag.nondeterministic_seeded not in tags:
            return kernel(*args, **kwargs)
        host = torch.get_rng_state()
        torch.set_rng_state(generator.get_state())
        try:
            return kernel(*args, **kwargs)
        finally:
            generator.set_state(torch.get_rng_state())
            torch.set_rng_state(host)


def _reads_values(kernel, args, kwargs):
    """Whether the host needs a value that the device computes, as a number or for the shape of a result."""
    if kernel.overloadpacket in (aten.index, aten.index_put_, aten.index_put):
        is_fill = kernel.overloadpacket is not aten.index and len(args[1]) == 1 and args[2].numel() == 1
        return not is_fill and any(index.dtype is torch.bool for index in tensors_of(args[1]))
    tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    if kernel.overloadpacket is aten.masked_scatter_backward:
        return True
    return not tags.isdisjoint(kernel.tags) and kwargs.get("output_size") is None
