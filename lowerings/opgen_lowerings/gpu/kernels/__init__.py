"""The hand-written kernels. Each writes the Triton for one kind of kernel of the plan, and chooses its tiles."""
