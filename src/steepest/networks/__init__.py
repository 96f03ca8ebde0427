"""Training networks of PyTorch and JAX, which are imported only once a user brings one."""
