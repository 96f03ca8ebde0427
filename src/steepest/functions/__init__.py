"""Formulas, callables and curves as objectives."""
