"""migraphx to linalg on logical tensors: the first step of running a function, and of exporting it."""
