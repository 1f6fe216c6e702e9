"""The hand-written lowerings of the migraphx dialect, and the back ends that they feed."""
