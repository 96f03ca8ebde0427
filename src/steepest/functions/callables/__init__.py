"""Python functions as objectives, with their gradients."""
