"""Sums over rows: the losses, the compiled kernels, and where they run."""
