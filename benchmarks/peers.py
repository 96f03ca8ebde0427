"""Each rival as a function of its tolerance, set to minimise the same objective as we do."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn import linear_model, model_selection

MOST_STEPS = 600
MOST_SWEEPS = 20_000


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


def log_linear(family, X, y, alpha=0.0):
    """`family` is "poisson", "gamma" or "tweedie", whose power is 1.5."""
    tweedie = partial(linear_model.TweedieRegressor, power=1.5)
    model = {"poisson": linear_model.PoissonRegressor, "gamma": linear_model.GammaRegressor}.get(family, tweedie)

    def solver(name):
        return lambda tol: model(alpha=alpha, solver=name, tol=tol, max_iter=MOST_STEPS).fit(X, y)

    return {
        "newton-cholesky": solver("newton-cholesky"),
        "glum": glum(X, y, None, family=family.replace("tweedie", "tweedie(1.5)"), alpha=alpha, l1_ratio=0),
        "lbfgs": solver("lbfgs"),
    }


def least_squares(X, y, alpha=0.0):
    def solver(name):
        return lambda tol: linear_model.Ridge(alpha * len(y) or 1e-9, solver=name, tol=tol, max_iter=MOST_STEPS).fit(
            X, y
        )

    if sparse.issparse(X):
        rivals = {f"Ridge {name}": solver(name) for name in ("lsqr", "sparse_cg")}
        return rivals | {"glum": glum(X, y, None, family="normal", alpha=alpha, l1_ratio=0)}
    rivals = {f"Ridge {name}": solver(name) for name in ("cholesky", "lsqr")}
    if X.shape[1] > len(y):
        rivals["Ridge svd"] = solver("svd")
    return rivals if alpha else rivals | {"LinearRegression": lambda tol: linear_model.LinearRegression().fit(X, y)}


def lasso(X, y, alpha):
    import celer
    import skglm

    options = {"precompute": len(y) > X.shape[1], "max_iter": MOST_SWEEPS}
    return {
        "scikit-learn": lambda tol: linear_model.Lasso(alpha, tol=tol, **options).fit(X, y),
        "celer": lambda tol: celer.Lasso(alpha, tol=tol).fit(X, y),
        "skglm": lambda tol: skglm.Lasso(alpha, tol=tol).fit(X, y),
    }


def _adelie(family, y, tol):
    """The module, and the arguments that its path and its cross-validation share."""
    import adelie

    adelie.logger.logger.disabled = True
    glm = {"linear": adelie.glm.gaussian, "logistic": adelie.glm.binomial}[family](y)
    return adelie, {"glm": glm, "tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}


def lasso_paths(family, X, y, alphas):
    """Each gives the coefficients and the intercepts. `X` is centred, and in the order that the peers prefer."""
    import celer

    def adelie(tol):
        module, options = _adelie(family, y, tol)
        state = module.grpnet(X, lmda_path=alphas, **options)
        return state.betas.toarray(), state.intercepts

    def centred(path):
        return lambda tol: (path(X, y - y.mean(), alphas=alphas, tol=tol)[1].T, np.full(alphas.size, y.mean()))

    if family != "linear":
        return {"adelie": adelie}
    return {
        "adelie": adelie,
        "scikit-learn": centred(partial(linear_model.lasso_path, max_iter=MOST_SWEEPS)),
        "celer": centred(partial(celer.celer_path, pb="lasso")),
    }


def lasso_searches(family, X, y, alphas, folds):
    """Cross-validation over `alphas` and then the fit at the best, by the names of `lasso_paths`."""

    def adelie(tol):
        module, options = _adelie(family, y, tol)
        grid = {"min_ratio": alphas[-1] / alphas[0], "lmda_path_size": alphas.size}
        search = module.cv_grpnet(X, n_folds=folds, seed=0, **grid, **options)
        return module.grpnet(X, lmda_path=search.lmdas[: search.best_idx + 1], **options)

    def celer(tol):
        """Its own `LassoCV` does not run with today's scikit-learn."""
        errors = 0.0
        for train, test in model_selection.KFold(folds).split(X):
            means = X[train].mean(axis=0)
            coef, intercept = lasso_paths(family, np.asfortranarray(X[train] - means), y[train], alphas)["celer"](tol)
            errors += (((X[test] - means) @ coef.T + intercept - y[test, None]) ** 2).sum(axis=0)
        return lasso_paths(family, X, y, alphas[: np.argmin(errors) + 1])["celer"](tol)

    def scikit_learn(tol):
        return linear_model.LassoCV(alphas=alphas, cv=folds, tol=tol, max_iter=MOST_SWEEPS).fit(X, y)

    return {"adelie": adelie, "scikit-learn": scikit_learn, "celer": celer}


def on_frame(family, frame, y):
    """From a frame with categories to an unpenalised model. Each gives a function that predicts the rows' means."""
    import polars
    import pyfixest
    import rustystats
    from sklearn import compose, pipeline, preprocessing

    categories = list(frame.select_dtypes("category"))
    numbers = [name for name in frame if name not in categories]
    whole = frame.assign(y=y)
    as_polars = polars.from_pandas(whole)
    name = {"linear": "gaussian", "logistic": "binomial"}.get(family, family)

    def by_glum(tol):
        return partial(glum(frame, y, None, family=name, alpha=0, drop_first=True)(tol).predict, frame)

    def by_rustystats(tol):
        terms = {column: {"type": "categorical" if column in categories else "linear"} for column in frame}
        model = rustystats.glm_dict("y", terms, as_polars, family=name).fit(tol=tol, compute_covariance=False)
        return partial(model.predict, as_polars)

    def by_pyfixest(tol):
        formula = f"y ~ {' + '.join(numbers) or 1} | {' + '.join(categories)}"
        options = {"fixef_rm": "none", "demeaner": pyfixest.MapDemeaner(fixef_tol=tol), "copy_data": False}
        model = (pyfixest.feols if family == "linear" else pyfixest.fepois)(formula, whole, **options)
        return lambda: y - model.resid()

    def by_scikit_learn(tol):
        options = {"solver": "newton-cholesky", "tol": tol}
        model = {
            "linear": linear_model.Ridge(1e-9, tol=tol),
            "logistic": linear_model.LogisticRegression(C=np.inf, **options),
            "poisson": linear_model.PoissonRegressor(alpha=0, **options),
        }[family]
        encoder = preprocessing.OneHotEncoder(drop="first"), categories
        fitted = pipeline.make_pipeline(compose.make_column_transformer(encoder, remainder="passthrough"), model)
        fitted.fit(frame, y)
        return lambda: fitted.predict_proba(frame)[:, 1] if family == "logistic" else fitted.predict(frame)

    rivals = {"glum": by_glum, "rustystats": by_rustystats, "scikit-learn": by_scikit_learn}
    return rivals if family == "logistic" else rivals | {"pyfixest": by_pyfixest}


def loss_function(kind, X, y, weights=None, alpha=0.0, l1_ratio=0.0):
    """The objective of any fitted model that has `coef_` and `intercept_`."""
    from tests.linear.references import objective

    X = X.astype(float)
    return lambda model: objective(
        kind, X, y, np.asarray(model.coef_, float), model.intercept_, alpha, l1_ratio, weights
    )
