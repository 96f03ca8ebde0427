"""Ways to find the next point: line search, L-BFGS, trust region, active set and the steps of a named rule."""
