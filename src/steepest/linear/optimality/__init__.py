"""What can be proven of a model's fit: the duality gap, collinearity and separation."""
