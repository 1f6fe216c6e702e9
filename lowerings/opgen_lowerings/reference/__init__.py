"""The reference target: each op in NumPy, written for clarity and independently of the lowerings."""
