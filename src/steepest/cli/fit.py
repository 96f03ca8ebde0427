"""`steepest fit`: its flags, and the steps that a model and a curve share."""

from typing import Any

import click

from steepest.cli.descent_flags import bounds_flag, descent_flags, json_flag, method_flag, together
from steepest.cli.file_flags import file_flags
from steepest.cli.loading import load_arrow_alone
from steepest.cli.outcome import finish
from steepest.cli.pictures import check_pictures, picture_flags, pictures
from steepest.errors import InputError
from steepest.files.paths import is_named_as_data
from steepest.lazy import cached_property

_column_flags = together(
    [
        click.option("--features", multiple=True, metavar="A,B,...", help="Use only these columns."),
        click.option("--drop", multiple=True, metavar="A,B,...", help="Leave these columns out."),
        click.option("--categorical", multiple=True, metavar="A,B,...", help="Read these columns as categories."),
        click.option("--numeric", multiple=True, metavar="A,B,...", help="Read these as numbers, and dates as days."),
        click.option(
            "--case", type=click.Choice(["merge", "keep"]), help="Whether Yes and yes are one category or two."
        ),
        click.option("--weight", metavar="NAME", help="The column of row weights."),
        click.option("--offset", metavar="NAME", help="A column to add to the score, as it stands."),
        click.option("--exposure", metavar="NAME", help="A column that the mean is in proportion to, such as time."),
        click.option("--clusters", metavar="NAME", help="A column of labels, for clustered standard errors."),
        click.option("--positive", metavar="CLASS", help="Which of two classes to model; the last by default."),
        click.option("--baseline", multiple=True, metavar="A=LEVEL", help="The level that the others are set against."),
        click.option(
            "--min-frequency", type=click.IntRange(1), metavar="N", help="Pool the categories of fewer than N rows."
        ),
    ]
)
_model_flags = together(
    [
        click.option("--power", type=float, help="A tweedie model's variance power, from 1 to 2; 1.5 by default."),
        click.option("--alpha", metavar="A", help="The penalty's strength, 0 for none, or cv to choose it."),
        click.option("-C", "--C", "inverse_alpha", metavar="C", help="A logistic penalty as in scikit-learn."),
        click.option(
            "--l1-ratio",
            type=click.FloatRange(0, 1),
            default=0.0,
            help="The L1 share of the penalty: 0 (default) to 1.",
        ),
        click.option("--cv", type=click.IntRange(2, 1000), default=5, help="Folds for --alpha cv; 5 by default."),
        click.option("--penalty-weights", multiple=True, metavar="A=0,...", help="Factors on the penalty, by column."),
        click.option("--standardize", is_flag=True, help="Penalise standardised columns, so that units do not matter."),
        click.option(
            "--standard-errors",
            type=click.Choice(["auto", "classical", "robust", "none"]),
            default="auto",
            help="By default classical where they hold, and robust elsewhere.",
        ),
        click.option("--class-weight", metavar="A=2,...", help="Weights by class, or balanced."),
        click.option("--no-intercept", is_flag=True, help="Fit no intercept."),
        click.option(
            "--reduction", type=click.Choice(["mean", "sum"]), default="mean", help="How rows' losses are combined."
        ),
        click.option("--n-jobs", type=int, help="The number of threads."),
        click.option("--device", metavar="cuda[:N]", help="Fit on this GPU."),
    ]
)
_curve_flags = together(
    [
        click.option("--sigma", metavar="NAME|S", help="A curve's errors' standard deviation: a column or a number."),
        click.option("--absolute-sigma", is_flag=True, help="Take --sigma as the errors' true size."),
        click.option("--loss", help="For a curve with outliers: huber, soft_l1, cauchy or arctan."),
        click.option("--fixed", multiple=True, metavar="A,...", help="A curve's parameters that keep their start."),
    ]
)
_NOT_FOR_MODELS = "sigma", "absolute_sigma", "loss", "fixed"
_NOT_FOR_CURVES = (
    *("model", "features", "drop", "categorical", "numeric", "case", "offset", "exposure", "clusters", "positive"),
    *("baseline", "min_frequency", "power", "alpha", "inverse_alpha", "l1_ratio", "cv", "penalty_weights"),
    *("standardize", "standard_errors", "class_weight", "no_intercept", "reduction", "n_jobs", "device"),
)


class _FamilyChoice(click.Choice[str]):
    """The registered families, looked up only when needed, since that loads NumPy."""

    def __init__(self) -> None:
        self.case_sensitive = False

    @cached_property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        from steepest.rows.families import FAMILIES

        return tuple(FAMILIES)


@click.command(short_help="Fit a model or a curve to a file.")
@click.argument("file")
@click.option("--target", metavar="NAME", help="The column to predict. A LIBSVM file needs none.")
@click.option("--model", type=_FamilyChoice(), help="By default logistic for two values or text, otherwise linear.")
@click.option("--formula", help="Fit this curve of columns and of the parameters in --start.")
@click.option(
    "--start", multiple=True, metavar="A=1,...", help="Starting values: parameters, or columns and intercept."
)
@click.option("--out", metavar="FILE", help="Save the model as JSON, for `steepest predict`.")
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, max_open=True),
    is_flag=False,
    flag_value=0.2,
    default=0.0,
    metavar="[SHARE]",
    help="Keep this share of rows (0.2) out of training, and measure the fit on them.",
)
@json_flag
@picture_flags(with_data=True)
@_column_flags
@_model_flags
@_curve_flags
@bounds_flag
@method_flag
@descent_flags
@click.option("--batch-size", type=int, help="Rows in each step; all by default.")
@click.option("--shuffle/--no-shuffle", default=None, help="Whether batches are drawn in a new order each epoch.")
@file_flags
def fit(file: str, **flags: Any) -> None:
    """Fit a model to FILE: CSV, TSV, Parquet, xlsx or LIBSVM, gzipped or not.

    FILE may be a folder, a pattern in quotes, or - for standard input.

    \b
    steepest fit passengers.csv --target survived --out model.json
    steepest fit doses.csv --target length --formula "d/(1 + (dose/e)^b)" --start b=1,d=8,e=3
    """
    check_pictures(flags, [file])
    if flags["out"] is not None and is_named_as_data(flags["out"]):
        raise InputError(
            f"--out saves the model as JSON, but {flags['out']} is named as a table. "
            "Name a .json file; `steepest predict` then writes predictions."
        )
    flags |= _split_missing(flags["missing"])
    load_arrow_alone()
    from steepest.cli.fit_report import report

    if flags["formula"] is None:
        from steepest.cli.fit_model import fit_model

        _refuse_flags(_NOT_FOR_MODELS, "is for curves, and needs --formula")
        fitted = fit_model(file, flags)
    else:
        from steepest.cli.fit_curve import fit_curve

        _refuse_flags(_NOT_FOR_CURVES, "is for models, and cannot be used with --formula")
        if flags["missing_policy"] not in (None, "drop"):
            raise InputError(f"--missing {flags['missing_policy']} is for models; a curve leaves incomplete rows out")
        fitted = fit_curve(file, flags)
    with pictures(fitted.result, flags, fitted):
        report(fitted, flags["out"], flags["as_json"])
    finish(fitted.result.success)


def _split_missing(values: tuple[str, ...]) -> dict[str, Any]:
    """`--missing` takes both what to do with missing values and more ways to spell them."""
    policies = {"error", "fill", "drop"}.intersection(values)
    if len(policies) > 1:
        raise InputError("--missing takes only one of error, fill and drop")
    spellings = tuple(value for value in values if value not in policies)
    return {"missing": spellings, "missing_policy": next(iter(policies), None)}


def _refuse_flags(names: tuple[str, ...], why: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        given = context.get_parameter_source(option.name or "") is click.core.ParameterSource.COMMANDLINE
        if given and option.name in names:
            raise InputError(f"{option.opts[-1]} {why}")
