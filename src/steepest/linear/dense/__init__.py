"""Newton's method in compiled code, for fits whose Hessian is small enough to factor, and for their paths."""
