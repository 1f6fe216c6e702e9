"""The schedule of each kind of kernel. `prepare` rearranges a kernel, into several if need be; `emit` writes a task."""
