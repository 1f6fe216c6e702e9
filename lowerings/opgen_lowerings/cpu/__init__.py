"""The CPU target: the fusion plan as loops in MLIR, compiled by the LLVM JIT."""
