"""Source that emitted modules carry with them, as far as they use it. It may import only torch and triton."""
