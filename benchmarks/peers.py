"""Each rival as a function of its tolerance, set to minimise the same objective as we do."""

import numpy as np
from sklearn import linear_model

MOST_STEPS = 600


def glum(X, y, weights, **options):
    from glum import GeneralizedLinearRegressor

    return lambda tol: GeneralizedLinearRegressor(gradient_tol=tol, **options).fit(X, y, sample_weight=weights)


def _snapml(X, y, C, dual):
    import snapml

    options = {"regularizer": 1 / C, "fit_intercept": True, "intercept_scaling": 100.0, "n_jobs": 2, "max_iter": 300}

    def fit(tol):
        model = snapml.LogisticRegression(dual=dual, tol=tol, **options)
        model.fit(X, y)
        return model

    return fit


def _skglm(X, y, alpha):
    from skglm import SparseLogisticRegression

    return lambda tol: SparseLogisticRegression(alpha=alpha, tol=tol).fit(X, y)


def logistic(names, X, y, weights=None, C=1.0, l1_ratio=0.0):
    alpha = 1 / (C * (len(y) if weights is None else weights.sum()))

    def build(name):
        if name == "glum":
            return glum(X, y, weights, family="binomial", alpha=alpha, l1_ratio=l1_ratio)
        if name.startswith("Snap ML"):
            return _snapml(X, y, C, dual=name.endswith("dual"))
        if name == "skglm":
            return _skglm(X, y, alpha)
        options = {"C": C, "l1_ratio": l1_ratio, "solver": name, "max_iter": MOST_STEPS}
        if name == "liblinear":
            # It penalises its intercept, less so the larger this is.
            options |= {"intercept_scaling": 100.0, "random_state": 0}
        return lambda tol: linear_model.LogisticRegression(tol=tol, **options).fit(X, y, weights)

    return {name: build(name) for name in names}


def poisson(X, y):
    def solver(name):
        return lambda tol: linear_model.PoissonRegressor(alpha=0, solver=name, tol=tol).fit(X, y)

    return {name: solver(name) for name in ("newton-cholesky", "lbfgs")} | {
        "glum": glum(X, y, None, family="poisson", alpha=0)
    }


def least_squares(X, y):
    def solver(name):
        return lambda tol: linear_model.Ridge(1e-9, solver=name, tol=tol, max_iter=MOST_STEPS).fit(X, y)

    return {f"Ridge {name}": solver(name) for name in ("cholesky", "lsqr")}


def lasso(X, y, alpha):
    from skglm import Lasso

    return {
        "skglm": lambda tol: Lasso(alpha, tol=tol).fit(X, y),
        "scikit-learn": lambda tol: linear_model.Lasso(alpha, tol=tol, precompute=len(y) > X.shape[1]).fit(X, y),
    }


def loss_function(kind, X, y, weights=None, alpha=0.0, l1_ratio=0.0):
    """The objective of any fitted model that has `coef_` and `intercept_`."""
    from tests.linear.references import objective

    X = X.astype(float)
    return lambda model: objective(
        kind, X, y, np.asarray(model.coef_, float), model.intercept_, alpha, l1_ratio, weights
    )
