"""Assembles the kernels of some functions, their launchers and the prelude that they use into one Python module."""

from __future__ import annotations

import base64
import hashlib
import keyword
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opgen.execution.arrays import torch_name
from opgen.execution.layout import Layout
from opgen_lowerings.fusion.expr import Buffer
from opgen_lowerings.fusion.kernels import Kernel, Plan
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.descriptors import Descriptor
from opgen_lowerings.gpu.prelude import prelude_for, reserved_names
from opgen_lowerings.gpu.spelling import FP8, TYPES
from opgen_lowerings.gpu.steps import Launch, Retile, Step, steps


class Emitted(NamedTuple):
    source: str
    names: list[str]
    """Of each plan's function."""
    kernels: dict[str, Kernel]
    """What each Triton kernel does, by its name."""


def held(buffer: Buffer) -> str:
    return f"torch.{TYPES['i8' if buffer.type == 'i1' else buffer.type]}"


def listed(opening: str, items: Sequence[str], closing: str) -> str:
    """One item to a line."""
    lines = [f"    {line}" for item in items for line in f"{item},".splitlines()]
    return "\n".join([opening, *lines, closing]) if lines else opening + closing


def other(buffer: Buffer) -> str:
    if buffer.data is None:
        return f"Temporary({held(buffer)}, {buffer.size})"
    return f'Constant({held(buffer)}, "{base64.b64encode(buffer.data.tobytes()).decode()}")'


class FunctionWriter:
    """`stem` starts the names of the function's private parts."""

    def __init__(self, plan: Plan, stem: str) -> None:
        self.plan, self.stem = plan, stem
        self.names = {buffer: buffer.name for buffer in (*plan.arguments, *plan.results)}
        self.aligned: set[Buffer] = set()
        self.definitions: dict[str, str] = {}
        """The name of each kernel, by the rest of its text. Repeats share one, as may candidates."""
        self.kernels: dict[str, Kernel] = {}
        self.launchers: list[str] = []

    def name_of(self, buffer: Buffer) -> str:
        if buffer not in self.names:
            self.names[buffer] = buffer.name + f"_{len(self.names)}" * (buffer.name in self.names.values())
        return self.names[buffer]

    def parameter(self, parameter: Buffer | Descriptor, own: Mapping[str, Buffer]) -> str:
        if isinstance(parameter, Buffer):
            return f'"{self.name_of(own.get(parameter.name, parameter))}"'
        buffer, dimensions = own.get(parameter.buffer.name, parameter.buffer), parameter.dimensions
        self.aligned.add(buffer)
        geometry = ", ".join(str([getattr(d, field) for d in dimensions]) for field in ("extent", "stride", "block"))
        type_ = f"torch.{FP8[parameter.type]}" if parameter.type else held(buffer)
        return f'Tiled("{self.name_of(buffer)}", {type_}, {parameter.offset}, {geometry})'

    def launcher(self, launch: Launch, own: Mapping[str, Buffer]) -> tuple[str, str]:
        """The kernel's name, and the text that makes its launcher."""
        kernel, body = launch
        text = "\n".join([f"({', '.join(body.parameters.values())}):", f'    """{body.summary}"""', *body.lines])
        name = self.definitions.setdefault(text, f"{self.stem}_{kernel.kind}_{len(self.definitions)}")
        self.kernels[name] = kernel
        self.aligned |= {own.get(buffer.name, buffer) for buffer in body.read_in_words}
        options = "".join(f", {key}={value}" for key, value in body.options.items())
        parameters = ", ".join(self.parameter(parameter, own) for parameter in body.parameters)
        return name, f"Launcher({name}, {body.programs}, [{parameters}]{options})"

    def step(self, step: Step) -> list[str]:
        """The heuristic's launchers have names. A choice is known by its code, whatever the buffers."""
        candidates, named = step.candidates, []
        for launch in candidates[0]:
            name, text = self.launcher(launch, step.own)
            named.append(f"{name.rpartition('_')[0].upper()}_{len(self.launchers)}")
            self.launchers.append(f"{named[-1]} = {text}")
        if len(candidates) == 1:
            return named
        made = [[self.launcher(launch, step.own)[1] for launch in candidate] for candidate in candidates]
        lines = [body.lines for launches in candidates for _, body in launches]
        code = re.sub(r'Launcher\(\w+|"\w+"', "", repr(made)), lines
        lists = [f"[{texts[0]}]" if len(texts) == 1 else listed("[", texts, "]") for texts in (named, *made[1:])]
        return [listed("Choice(", [f'"{hashlib.sha256(repr(code).encode()).hexdigest()[:24]}"', *lists], ")")]

    def operands(self, layouts: Sequence[Layout], buffers: Sequence[Buffer]) -> str:
        texts = [
            f'"{buffer.name}": Operand("{layout.name}", {layout.shape}, {layout.strides}, '
            f"torch.{torch_name(layout.dtype)}, {held(buffer)}"
            f"{', overlaps=True' * layout.overlaps}{', aligned=True' * (buffer in self.aligned)})"
            for layout, buffer in zip(layouts, buffers, strict=True)
        ]
        return listed("{", texts, "}")

    def text(self, name: str, found: Sequence[Step]) -> str:
        plan, texts = self.plan, [text for step in found for text in self.step(step)]
        others = [f'"{own}": {other(x)}' for x, own in self.names.items() if x.role in ("temporary", "constant")]
        parts = [
            f"arguments={self.operands([layout.stored for layout in plan.signature.arguments], plan.arguments)}",
            f"results={self.operands(plan.signature.results, plan.results)}",
            listed("others={", others, "}"),
            listed("steps=[", texts, "]"),
        ]
        class_ = "TunedFunction" if any(len(step.candidates) > 1 for step in found) else "Function"
        arguments = [buffer.name for buffer in plan.arguments]
        return "\n\n\n".join([
            *(f"@triton.jit\ndef {own}{text}" for text, own in self.definitions.items()),
            "\n".join([*self.launchers, listed(f"{self.stem.upper()} = {class_}(", parts, ")")]),
            f"def {name}({', '.join([*arguments, '*', 'out=None'])}):\n"
            f"    return {self.stem.upper()}.call([{', '.join(arguments)}], out)",
        ])  # fmt: skip


def python_name(name: str) -> str:
    """A function's own name, unless that is not an identifier or the module needs it for something else."""
    plain = re.sub(r"^(?=[\d_]|$)", "f", re.sub(r"\W", "_", name, flags=re.ASCII))
    return plain + "_" * (keyword.iskeyword(plain) or plain in reserved_names())


def emit_module(plans: Sequence[Plan], architecture: Architecture, retile: Retile | None = None) -> Emitted:
    names: list[str] = []
    kernels: dict[str, Kernel] = {}
    parts = []
    for i, plan in enumerate(plans):
        own, name = plan.signature.name, python_name(plan.signature.name)
        while name in names or (name != own and any(name == other.signature.name for other in plans)):
            name += "_"
        names.append(name)
        writer = FunctionWriter(plan, f"_{name}" + f"_{i}" * (len(plans) > 1))
        parts.append(writer.text(name, list(steps(plan, architecture, retile))))
        kernels |= writer.kernels
        if not own.isidentifier() or keyword.iskeyword(own):
            parts.append(f"globals()[{own!a}] = {name}")
    code = "\n\n\n".join(parts)
    head = (
        f'"""Kernels for {architecture.name}, generated by opgen.\n\n'
        "Each function takes torch tensors in their logical shapes, and returns its results or writes them to `out`.\n"
        '"""'
    )
    return Emitted(f"{head}\n\n{prelude_for(code, architecture)}\n\n\n{code}\n", names, kernels)
