"""Rows in another library's arrays, on its device: PyTorch, CuPy, JAX or any other of the array API standard."""
