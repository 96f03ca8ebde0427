"""What a fit says of the population: standard errors, the statistics of the fit, and intervals for predictions."""
