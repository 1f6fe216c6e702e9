"""The fusion plan, which the CPU and GPU targets share.

A tensor is a function from an index to a scalar, held as an expression (`expr`, `index`, `scalars`). Views, gathers
and elementwise ops compose into it and cost no pass over memory. `reader` turns a function into kernels, one for each
anchor and each result; `fuse` then moves consumers into the kernels that produce their operands.
"""
