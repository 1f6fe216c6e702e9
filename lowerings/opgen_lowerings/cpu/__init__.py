"""The CPU target: the fusion plan as vector loops in MLIR, compiled by the LLVM JIT. docs/cpu.md describes it."""
