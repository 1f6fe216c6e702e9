"""The calling convention, and the launching of kernels."""

import base64
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

ON_CPU = bool(triton.knobs.runtime.interpret)


class Operand:
    """How an argument or a result lies in memory. Kernels see its elements as `held`."""

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: torch.dtype,
        held: torch.dtype,
        overlaps: bool = False,
    ) -> None:
        self.name, self.shape, self.strides, self.dtype, self.held = name, shape, strides, dtype, held
        self.overlaps = overlaps
        self.span = 1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True)) if all(shape) else 0

    def allocate(self, device: torch.device) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=device)

    def checked(self, x: Any, device: torch.device, role: str = "") -> bool:
        """Raises unless `x` could be this operand. Returns whether it also has the right strides."""
        name = role + self.name
        if not isinstance(x, torch.Tensor):
            raise TypeError(f"{name} must be a torch tensor, not {type(x).__name__}")
        as_bytes = {self.dtype, x.dtype} in ({torch.uint8, torch.float8_e8m0fnu}, {torch.uint8, torch.float4_e2m1fn_x2})
        if x.dtype != self.dtype and not as_bytes:
            raise TypeError(f"{name} must have the dtype {self.dtype}, not {x.dtype}")
        if x.shape != self.shape:
            raise ValueError(f"{name} must have the shape {self.shape}, not {tuple(x.shape)}")
        if x.device != device or not (x.is_cuda or ON_CPU):
            raise ValueError(f"{name} is on {x.device}, but all arrays must be on one GPU")
        return not self.span or all(
            n == 1 or a == b for n, a, b in zip(self.shape, x.stride(), self.strides, strict=True)
        )

    def argument(self, x: Any, device: torch.device) -> torch.Tensor:
        """`x` itself if kernels can read it, and otherwise a copy."""
        tensor: torch.Tensor = x
        if isinstance(x, torch.Tensor) and x.stride() == self.strides and x.shape == self.shape:
            if x.dtype is self.dtype and x.is_cuda and x.get_device() == device.index and not x.data_ptr() & 15:
                return tensor if self.held is self.dtype else tensor.view(self.held)
        if self.checked(x, device) and not x.data_ptr() & 15:
            return tensor.view(self.held)
        return self.copy(tensor.view(self.held))

    def copy(self, x: torch.Tensor) -> torch.Tensor:
        copy = self.allocate(x.device).view(self.held)
        once = tuple(slice(None if stride else 1) for stride in self.strides)
        copy[once].copy_(x.detach()[once])
        bits = getattr(torch, f"int{8 * x.itemsize}")
        if self.overlaps and not torch.equal(copy.view(bits), x.view(bits)):
            raise ValueError(
                f"{self.name} has the strides {self.strides}, which repeat elements, but its values differ"
            )
        return copy

    def meets(self, x: torch.Tensor, other: "Operand", y: torch.Tensor) -> bool:
        return (
            x.data_ptr() < y.data_ptr() + other.span * y.itemsize
            and y.data_ptr() < x.data_ptr() + self.span * x.itemsize
        )


class Function:
    """Checks the arguments of a call, and hands them to `launch` with memory for the results."""

    def __init__(self, arguments: Sequence[Operand], results: Sequence[Operand], launch: Callable[..., None]) -> None:
        self.arguments, self.results, self.launch = arguments, results, launch
        self.is_native = all(result.dtype is result.held for result in results)

    def __call__(self, values: Sequence[Any], out: Any) -> Any:
        # Under torch.set_default_device, every look at a tensor would otherwise cost several microseconds.
        with torch._C.DisableTorchFunction():
            return self.call(values, out)

    def call(self, values: Sequence[Any], out: Any) -> Any:
        given = out if out is None or isinstance(out, tuple | list) else [out]
        first = values[0] if values else given[0] if given else None
        device = (
            first.device
            if isinstance(first, torch.Tensor)
            else torch.empty(0, device="cpu" if ON_CPU else "cuda").device
        )
        if device.index is not None and device.index != torch.cuda.current_device():
            with torch.cuda.device(device):
                return self.call(values, out)
        arguments = [operand.argument(x, device) for operand, x in zip(self.arguments, values, strict=True)]
        if given is None:
            given = held = [result.allocate(device) for result in self.results]
            if not self.is_native:
                held = [x.view(result.held) for result, x in zip(self.results, given, strict=True)]
            self.launch(device, *arguments, *held)
        else:
            self.write_into(device, arguments, given)
        return given[0] if len(given) == 1 else tuple(given)

    def write_into(self, device: torch.device, arguments: list[torch.Tensor], out: Sequence[Any]) -> None:
        if len(out) != len(self.results):
            raise ValueError(f"`out` must hold {len(self.results)} tensors, not {len(out)}")
        for i, (result, x) in enumerate(zip(self.results, out, strict=True)):
            if not result.checked(x, device, "`out` for "):
                raise ValueError(f"`out` for {result.name} must have the strides {result.strides}, not {x.stride()}")
            if result.span and any(x.data_ptr() == earlier.data_ptr() for earlier in out[:i]):
                raise ValueError(f"`out` for {result.name} overlaps that of an earlier result")
            for j, operand in enumerate(self.arguments):
                if result.meets(x, operand, arguments[j]):
                    arguments[j] = operand.copy(arguments[j])
        # Kernels are compiled for aligned memory.
        aligned = [
            result.allocate(device) if x.data_ptr() & 15 else x for result, x in zip(self.results, out, strict=True)
        ]
        self.launch(device, *arguments, *[x.view(result.held) for result, x in zip(self.results, aligned, strict=True)])
        for result, x, written in zip(self.results, out, aligned, strict=True):
            if written is not x:
                x.view(result.held).copy_(written.view(result.held))


class Launcher:
    """A kernel with its grid. With `per_processor`, it is persistent: that many programs share each multiprocessor."""

    def __init__(self, kernel: Any, programs: int, per_processor: int = 0, **options: Any) -> None:
        self.kernel, self.programs, self.per_processor, self.options = kernel, programs, per_processor, options
        self.compiled: dict[torch.device, Any] = {}

    def __call__(self, device: torch.device, *arguments: Any) -> None:
        if known := self.compiled.get(device):
            run, programs, stream_of, function, metadata = known
            run(programs, 1, 1, stream_of(device.index), function, metadata, None, None, None, *arguments)
            return
        processors = 4 if ON_CPU else torch.cuda.get_device_properties(device).multi_processor_count
        grid = min(self.programs, self.per_processor * processors or self.programs), 1, 1
        try:
            compiled = self.kernel[grid](*arguments, sanitize_overflow=False, **self.options)
        except triton.OutOfResources:  # shared memory was only estimated
            if self.options.get("num_stages", 1) == 1:
                raise
            self.options["num_stages"] -= 1
            return self(device, *arguments)
        except triton.TritonError as fault:
            cause: BaseException | None = fault
            while isinstance(cause, triton.TritonError):
                cause = cause.__cause__
            raise (cause if isinstance(cause, IndexError) else fault) from None
        if not ON_CPU:  # every argument is an aligned pointer, so Triton's dispatch would always choose this again
            stream_of = triton.runtime.driver.active.get_current_stream
            self.compiled[device] = compiled.run, grid[0], stream_of, compiled.function, compiled.packed_metadata


class Constant:
    """Data that is copied to each device once."""

    def __init__(self, dtype: torch.dtype, encoded: str) -> None:
        self.data = torch.frombuffer(bytearray(base64.b64decode(encoded)), dtype=dtype)
        self.copies: dict[torch.device, torch.Tensor] = {}

    def on(self, device: torch.device) -> torch.Tensor:
        if device not in self.copies:
            self.copies[device] = self.data.to(device, copy=True)
        return self.copies[device]


class Tiled:
    """A view for the tensor memory accelerator, which reads zeros and writes nothing outside `shape`."""

    def __init__(self, offset: int, shape: list[int], strides: list[int], block: list[int]) -> None:
        self.offset, self.geometry = offset, (shape, strides, block)
        self.fields: dict[str, Any] = {}

    def of(self, x: torch.Tensor) -> Any:
        base = x.as_strided((1,), (1,), x.storage_offset() + self.offset) if self.offset else x
        if not self.fields:  # Triton checks a descriptor as it makes it, which is slow and needed only once
            self.fields = vars(TensorDescriptor(base, *self.geometry)) | {"base": None}
        descriptor = object.__new__(TensorDescriptor)
        descriptor.__dict__ = self.fields | {"base": base}
        return descriptor
