"""Running functions: the calling convention that all targets share, and the checking of their results."""
