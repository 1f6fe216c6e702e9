"""The calling convention."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from triton.runtime import driver

from opgen_lowerings.gpu.prelude.launching import ON_CPU, Constant, Launcher, Schedule, Temporary

DEVICE_TYPE = "cpu" if ON_CPU else "cuda"
STAND_INS = {torch.uint8: (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu), torch.float8_e8m0fnu: (torch.uint8,)}


class Operand:
    """How an argument or a result lies in memory. Kernels see its elements as `held`. If it is `aligned`, some kernel
    needs it to start at a multiple of 16 bytes."""

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: torch.dtype,
        held: torch.dtype,
        overlaps: bool = False,
        aligned: bool = False,
    ) -> None:
        self.name, self.shape, self.strides, self.dtype, self.held = name, shape, strides, dtype, held
        self.overlaps, self.aligned = overlaps, aligned
        self.dtypes = dtype, *STAND_INS.get(dtype, ())
        last = sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        self.bytes = (last + 1) * held.itemsize if all(shape) else 0

    def allocate(self, device: torch.device) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=device)

    def as_held(self, x: torch.Tensor) -> torch.Tensor:
        return x if x.dtype is self.held else x.view(self.held)

    def address(self, x: Any, index: int) -> int:
        """Where `x` starts, if it is this operand, on the device `index`. Otherwise an odd number."""
        if isinstance(x, torch.Tensor) and x.dtype in self.dtypes and x.get_device() == index:
            if x.shape == self.shape and (x.stride() == self.strides or self.has_strides(x)) and not x.is_neg():
                return x.data_ptr() or 1
        return 1

    def has_strides(self, x: torch.Tensor) -> bool:
        """A length of 1 may have any."""
        pairs = zip(self.shape, x.stride(), self.strides, strict=True)
        return not self.bytes or all([n == 1 or a == b for n, a, b in pairs])

    def checked(self, x: Any, device: torch.device, role: str = "") -> bool:
        """Raises unless `x` could be this operand. Returns whether it also has the right strides."""
        name = role + self.name
        if not isinstance(x, torch.Tensor):
            raise TypeError(f"{name} must be a torch tensor, not {type(x).__name__}")
        if x.dtype not in self.dtypes:
            raise TypeError(f"{name} must have the dtype {self.dtype}, not {x.dtype}")
        if x.shape != self.shape:
            raise ValueError(f"{name} must have the shape {self.shape}, not {tuple(x.shape)}")
        if x.device != device or device.type != DEVICE_TYPE:
            raise ValueError(f"{name} is on {x.device}, but all arrays must be on one GPU")
        if self.bytes and not x.data_ptr():
            raise ValueError(f"{name} is a {type(x).__name__} with no memory of its own")
        return self.has_strides(x)

    def is_misplaced(self, x: torch.Tensor) -> bool:
        return self.aligned and x.data_ptr() % 16 != 0

    def argument(self, x: Any, device: torch.device) -> torch.Tensor:
        """`x` itself if kernels can read it, and otherwise a copy."""
        has_strides = self.checked(x, device)
        if x.is_neg():  # its memory holds the opposite of its values
            return self.argument(x.resolve_neg(), device)
        if has_strides:
            return self.copy(x) if self.is_misplaced(x) else self.as_held(x)
        copy, bits = self.copy(x), getattr(torch, f"int{8 * x.itemsize}")
        if self.overlaps and not torch.equal(copy.view(bits), x.view(bits)):
            raise ValueError(
                f"{self.name} has the strides {self.strides}, which repeat elements, but its values differ"
            )
        return copy

    def copy(self, x: torch.Tensor) -> torch.Tensor:
        copy = self.as_held(self.allocate(x.device))
        once = tuple(slice(None if stride else 1) for stride in self.strides)
        copy[once].copy_(self.as_held(x.detach())[once])
        return copy

    def meets(self, start: int, other: "Operand", others_start: int) -> bool:
        return -self.bytes < start - others_start < other.bytes


class Function:
    """Checks the arguments of a call, and runs the kernels on them with memory for the results."""

    def __init__(
        self,
        arguments: Mapping[str, Operand],
        results: Mapping[str, Operand],
        others: Mapping[str, Constant | Temporary],
        steps: Sequence[Any],
    ) -> None:
        self.arguments, self.results = list(arguments.values()), list(results.values())
        self.names, self.others, self.steps = [*arguments, *results], others, steps
        self.schedules: dict[torch.device, Schedule] = {}
        self.loaded: dict[int, Schedule] = {}
        """By device index, the schedules that launch from addresses alone."""

    def call(self, values: Sequence[Any], out: Any) -> Any:
        # Under torch.set_default_device, every look at a tensor would otherwise cost several microseconds.
        with torch._C.DisableTorchFunction():
            results = (self.loaded and self.directly(values, out)) or self.carefully(
                values, out if out is None or isinstance(out, tuple | list) else [out]
            )
        return results[0] if len(results) == 1 else tuple(results)

    def directly(self, values: Sequence[Any], out: Any) -> list[Any] | None:
        """The usual call, in as little time as Python allows: every tensor is as declared, aligned and on its own."""
        if not (schedule := self.loaded.get(index := self.current_device())):
            return None
        addresses, results = [], []
        for i, operand in enumerate(self.arguments):
            if (address := operand.address(values[i], index)) & 15:
                return None
            addresses.append(address)
        if out is None:
            for result in self.results:
                results.append(x := schedule.empty(result.shape, result.strides, result.dtype))
                addresses.append(x.data_ptr())
        elif len(self.results) == 1 and not (start := self.results[0].address(out, index)) & 15:
            for i, operand in enumerate(self.arguments):
                if self.results[0].meets(start, operand, addresses[i]):
                    return None
            results.append(out)
            addresses.append(start)
        else:
            return None
        schedule.launch(addresses)
        return results

    def carefully(self, values: Sequence[Any], out: Sequence[Any] | None) -> Sequence[Any]:
        first = values[0] if values else out[0] if out else None
        device = first.device if isinstance(first, torch.Tensor) else torch.empty(0, device=DEVICE_TYPE).device
        if device.type == "cuda" and device.index != torch.cuda.current_device():
            with torch.cuda.device(device):
                return self.carefully(values, out)
        arguments = [operand.argument(x, device) for operand, x in zip(self.arguments, values, strict=True)]
        if out is None:
            out = [result.allocate(device) for result in self.results]
        else:
            self.make_room(device, arguments, out)
        written = [
            result.as_held(result.allocate(device) if result.is_misplaced(x) else x)
            for result, x in zip(self.results, out, strict=True)
        ]
        self.run(device, [*arguments, *written])
        for result, x, own in zip(self.results, out, written, strict=True):
            if result.is_misplaced(x):
                result.as_held(x).copy_(own)
        return out

    def make_room(self, device: torch.device, arguments: list[torch.Tensor], out: Sequence[Any]) -> None:
        """Checks `out`, and puts copies in place of the arguments that it overlaps."""
        if len(out) != len(self.results):
            raise ValueError(f"`out` must hold {len(self.results)} tensors, not {len(out)}")
        for i, (result, x) in enumerate(zip(self.results, out, strict=True)):
            if not result.checked(x, device, "`out` for "):
                raise ValueError(f"`out` for {result.name} must have the strides {result.strides}, not {x.stride()}")
            if x.is_neg():
                raise ValueError(f"`out` for {result.name} is a negated view")
            if result.bytes and any(x.data_ptr() == earlier.data_ptr() for earlier in out[:i]):
                raise ValueError(f"`out` for {result.name} overlaps that of an earlier result")
            for j, operand in enumerate(self.arguments):
                if result.meets(x.data_ptr(), operand, arguments[j].data_ptr()):
                    arguments[j] = operand.copy(arguments[j])

    def run(self, device: torch.device, tensors: Sequence[torch.Tensor]) -> None:
        if not (schedule := self.schedules.get(device)):
            launchers, is_final = self.chosen(device, tensors[: len(self.arguments)])
            schedule = Schedule(device, launchers, self.names, self.others)
            if not is_final:
                return schedule.run(tensors)
            self.schedules[device] = schedule
        schedule.run(tensors)
        if schedule.loaded:
            self.current_device = driver.active.get_current_device
            self.loaded[schedule.index] = schedule
        return None

    def chosen(self, device: torch.device, arguments: Sequence[torch.Tensor]) -> tuple[Sequence[Launcher], bool]:
        """The kernels to run, and whether later calls should run the same."""
        return self.steps, True

    def trial_memory(self, device: torch.device, arguments: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
        """Every buffer on its own, so that any kernel can run again and again. Only the arguments are the caller's."""
        arguments = [own.copy(x) if x.data_ptr() & 15 else x for own, x in zip(self.arguments, arguments, strict=True)]
        results = [result.as_held(result.allocate(device)) for result in self.results]
        others = {name: other.on(device) for name, other in self.others.items()}
        return dict(zip(self.names, (*arguments, *results), strict=True)) | others
