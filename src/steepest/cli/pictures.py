"""`--plot` and `--report`: their names are checked before the work, and their files written after it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from steepest.cli.descent_flags import Decorator, Flags, together
from steepest.cli.terminal import NOT_A_MINIMUM, complain, say, working
from steepest.errors import InputError
from steepest.files.paths import check_output
from steepest.plots.kinds import DATA_KINDS, KINDS, check_report_name, picture_format

if TYPE_CHECKING:
    from steepest.cli.fit_report import Fit


def picture_flags(*, with_data: bool) -> Decorator:
    kinds = [kind for kind in KINDS if with_data or kind not in DATA_KINDS]
    return together(
        [
            click.option("--plot", metavar="FILE", help="Draw the run: .png, .svg, .pdf, or .gif to animate it."),
            click.option(
                "--kind",
                "--plot-kind",
                type=click.Choice(kinds, case_sensitive=False),
                metavar="KIND",
                help=f"What --plot draws: {', '.join(kinds)}. The first is the default.",
            ),
            click.option("--report", metavar="FILE", help="Write an interactive .html page that works offline."),
        ]
    )


def check_pictures(flags: Flags, inputs: Sequence[str] = ()) -> None:
    if flags["plot"] is not None:
        picture_format(flags["plot"], flags["kind"] or KINDS[0])
    elif flags["kind"]:
        raise InputError("--kind needs --plot FILE")
    if flags["report"] is not None:
        check_report_name(flags["report"])
    taken: dict[Path, str] = {}
    for flag in ("out", "plot", "report"):
        if (name := flags.get(flag)) is not None:
            check_output(name, inputs)
            if (other := taken.setdefault(Path(name).resolve(), flag)) != flag:
                raise InputError(f"--{other} and --{flag} name the same file, {name}")


@contextmanager
def pictures(subject: Any, flags: Flags, fit: "Fit | None" = None) -> Iterator[None]:
    """Writes the files once the body has printed the result, even if the reader closed the output early."""
    try:
        yield
    except BrokenPipeError:
        _write(subject, flags, fit)
        raise
    for name in _write(subject, flags, fit):
        if not flags["as_json"]:
            say(f"Wrote {name}.")


def _write(subject: Any, flags: Flags, fit: "Fit | None") -> list[str]:
    wanted = [flags[flag] for flag in ("plot", "report") if flags[flag] is not None]
    if not wanted:
        return []
    names: dict[str, Any] = {}
    text: dict[str, Any] = {}
    if fit is not None:
        names = {"target": fit.saved.target or "y", "classes": fit.saved.labels or None}
        notes = [*fit.notes, *fit.description.splitlines()]
        text = {"summary": fit.summary, "notes": notes, "quality": fit.quality_lines}
    try:
        with working("Drawing"):
            if flags["plot"] is not None:
                subject.plot(flags["kind"], path=flags["plot"], **names)
            if flags["report"] is not None:
                subject.report(flags["report"], **text, **names)
    except KeyboardInterrupt:
        complain("Interrupted while drawing.")
        click.get_current_context().exit(NOT_A_MINIMUM)
    return wanted
