"""Launching kernels, and the memory that they use besides arguments and results."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import triton
from triton.runtime import driver
from triton.tools.tensor_descriptor import TensorDescriptor

from opgen_lowerings.fusion.placement import scratch_offsets

ON_CPU = bool(triton.knobs.runtime.interpret)
Memory = Mapping[str, torch.Tensor]


class Constant:
    """Data that is copied to each device once. That cannot be done within a graph's capture, so it is done early."""

    def __init__(self, dtype: torch.dtype, encoded: str) -> None:
        self.data = torch.frombuffer(bytearray(base64.b64decode(encoded)), dtype=dtype)
        self.copies: dict[torch.device, torch.Tensor] = {}
        if torch.cuda.is_initialized() and not ON_CPU:  # type: ignore[no-untyped-call]
            self.on(driver.active.get_active_torch_device())

    def on(self, device: torch.device) -> torch.Tensor:
        if device not in self.copies:
            self.copies.setdefault(device, self.data.to(device, copy=True))
        return self.copies[device]


class Temporary:
    """Memory that one kernel writes and later ones read."""

    def __init__(self, dtype: torch.dtype, size: int) -> None:
        self.dtype, self.size, self.bytes = dtype, size, size * dtype.itemsize

    def on(self, device: torch.device) -> torch.Tensor:
        return torch.empty(self.size, dtype=self.dtype, device=device)


class Tiled:
    """A view for the tensor memory accelerator, which reads zeros and writes nothing outside `shape`."""

    class Base:
        """As much of a tensor as a compiled kernel's launcher asks for."""

        def __init__(self, address: int) -> None:
            self.data_ptr = address.__int__

    def __init__(self, name: str, dtype: torch.dtype, offset: int, *geometry: list[int]) -> None:
        self.name, self.dtype, self.offset, self.geometry = name, dtype, offset, geometry

    def of(self, x: torch.Tensor) -> Any:
        base = x.as_strided((1,), (1,), x.storage_offset() + self.offset).view(self.dtype)
        descriptor = TensorDescriptor(base, *self.geometry)
        self.fields = vars(descriptor) | {"base": None}
        return descriptor

    def at(self, address: int) -> Any:
        """Like `of`, which must have been called once, but without Triton's slow checks."""
        descriptor = object.__new__(TensorDescriptor)
        descriptor.__dict__ = self.fields | {"base": self.Base(address + self.offset * self.dtype.itemsize)}
        return descriptor


class Launcher:
    """A kernel with its grid, and the names of its buffers. With `per_processor`, it is persistent: that many programs
    share each multiprocessor."""

    def __init__(
        self, kernel: Any, programs: int, parameters: Sequence[str | Tiled], per_processor: int = 0, **options: Any
    ) -> None:
        self.kernel, self.programs, self.per_processor = kernel, programs, per_processor
        self.parameters = [(x, None) if isinstance(x, str) else (x.name, x) for x in parameters]
        self.options = {"sanitize_overflow": False, "enable_fp_fusion": True} | options

    def programs_on(self, device: torch.device) -> int:
        if not self.per_processor:
            return self.programs
        processors = 4 if ON_CPU else driver.active.utils.get_device_properties(device.index)["multiprocessor_count"]
        return min(self.programs, self.per_processor * processors)

    def dispatch(self, programs: int, memory: Memory, only_compile: bool = False) -> Any:
        """Through Triton, which compiles the kernel for the alignment of these tensors. Returns what it compiled."""
        arguments = [view.of(memory[name]) if view else memory[name] for name, view in self.parameters]
        try:
            return self.kernel.run(*arguments, grid=(programs,), warmup=only_compile, **self.options)
        except triton.OutOfResources:  # shared memory was only estimated
            if self.options.get("num_stages", 1) == 1:
                raise
            self.options["num_stages"] -= 1
            return self.dispatch(programs, memory)
        except triton.TritonError as fault:
            cause: BaseException | None = fault
            while isinstance(cause, triton.TritonError):
                cause = cause.__cause__
            raise (cause if isinstance(cause, IndexError) else fault) from None


def bind_context() -> None:
    """A new thread has no CUDA context. Triton gives it one to launch in, but only after it has asked the driver for
    the kernel's descriptors, which need one too."""
    driver.active.set_current_device(driver.active.get_current_device())


class Schedule:
    """Kernels in order, on one device. Each call supplies the buffers `given`; the rest are among `others`.

    A call takes one block for all its temporaries from torch's caching allocator. The next call on that stream gets it
    again, and calls on other streams or threads, and captured graphs, each get their own."""

    def __init__(
        self,
        device: torch.device,
        launchers: Sequence[Launcher],
        given: Sequence[str],
        others: Mapping[str, Constant | Temporary],
    ) -> None:
        self.device, self.launchers = device, [(launcher, launcher.programs_on(device)) for launcher in launchers]
        used = {name: others[name] for x in launchers for name, _ in x.parameters if name not in given}
        self.constants = {name: x.on(device) for name, x in used.items() if isinstance(x, Constant)}
        self.temporaries = {name: x for name, x in used.items() if isinstance(x, Temporary)}
        uses = [[name for name, _ in x.parameters] for x in launchers]
        self.offsets = scratch_offsets(uses, {name: x.bytes for name, x in self.temporaries.items()}, 256)
        self.scratch = max((start + self.temporaries[name].bytes for name, start in self.offsets.items()), default=0)
        self.names = [*given, *self.constants, *self.offsets]
        self.addresses = [x.data_ptr() for x in self.constants.values()]
        self.has_descriptors = not ON_CPU and any(view for x in launchers for _, view in x.parameters)
        self.loaded: list[Any] = []

    def run(self, tensors: Sequence[torch.Tensor]) -> None:
        addresses = [x.data_ptr() for x in tensors]
        is_aligned = not any([address & 15 for address in addresses])
        if self.loaded and is_aligned:
            return self.launch(addresses)
        scratch = torch.empty(self.scratch, dtype=torch.uint8, device=self.device)
        parts = [
            scratch[start : start + self.temporaries[name].bytes].view(self.temporaries[name].dtype)
            for name, start in self.offsets.items()
        ]
        memory = dict(zip(self.names, (*tensors, *self.constants.values(), *parts), strict=True))
        if self.has_descriptors:
            bind_context()
        compiled = [launcher.dispatch(programs, memory) for launcher, programs in self.launchers]
        if is_aligned and not ON_CPU:  # Triton's dispatch would choose the same kernels for any aligned tensors
            self.empty = getattr(torch._C._dynamo.guards, f"_empty_strided_{self.device.type}")
            self.stream_of, self.index = driver.active.get_current_stream, driver.active.get_current_device()
            self.loaded = [
                (x.run, programs, x.function, x.packed_metadata, [(self.names.index(n), v) for n, v in own.parameters])
                for x, (own, programs) in zip(compiled, self.launchers, strict=True)
            ]
        return None

    def launch(self, addresses: list[int]) -> None:
        """With the aligned addresses of the given buffers, once the kernels are loaded."""
        addresses += self.addresses
        if self.offsets:
            scratch = self.empty((self.scratch,), (1,), torch.uint8)
            addresses += map(scratch.data_ptr().__add__, self.offsets.values())
        if self.has_descriptors:
            bind_context()
        stream = self.stream_of(self.index)
        for run, programs, function, metadata, places in self.loaded:
            arguments = [programs, 1, 1, stream, function, metadata, None, None, None]
            for i, view in places:
                arguments.append(view.at(addresses[i]) if view else addresses[i])
            run(*arguments)
