"""Rows in a GPU's memory. Importing any module here loads CuPy."""
