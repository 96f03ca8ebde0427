"""What must be measured of an unknown function: its scales, noise and curvature, and when it has converged."""
