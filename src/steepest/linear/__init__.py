"""Models of a linear score: the problem, its solvers and proofs, and thin estimators on top."""
