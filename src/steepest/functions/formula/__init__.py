"""Formulas: parsed, differentiated and evaluated without ever running as Python."""
