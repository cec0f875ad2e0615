"""From the arguments to the files and columns that they name."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

from ..runtime.file import load
from ..runtime.predictor import Predictor
from ..table.formats.opening import check_input
from ..table.formats.source import ReadOptions, Source
from ..table.formats.writing import check_output


def read_options(args: Namespace) -> ReadOptions:
    return ReadOptions(**{each.name: getattr(args, each.name) for each in fields(ReadOptions)})


def open_model(args: Namespace) -> Predictor:
    check_input(Path(args.model))
    return load(args.model, trusted=args.trust)


def check_outputs(
    inputs: Sequence[str | None], files: Sequence[str | None] = (), table: str | None = None
) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file.

    `table` is an output whose extension must name a format.
    """
    places = set()
    for path in (*files, table):
        if path is None:
            continue
        check_output(path, inputs, table=path == table)
        if (place := Path(path).resolve()) in places:
            raise ValueError(f"Cannot write {path} twice. Give each output its own name.")
        places.add(place)


def named_columns(given: Iterable[str], source: Source) -> list[str]:
    """The columns that a repeated option names. "a,b" is two, unless a column has that name."""
    names: list[str] = []
    for text in given:
        names += [text] if source.match([text]) else text.split(",")
    return list(dict.fromkeys(map(source.find, names)))


def check_submission(args: Namespace) -> None:
    """Refuse the options that need a `--submission`, or that add columns to one."""
    if args.submit and not args.submission:
        raise ValueError("--submit is for a submission. Name the sample with --submission.")
    for name in ("keep", "interval", "quantile", "reasons"):
        if args.submission and getattr(args, name, None):
            fault = f"--submission writes the sample's columns, so --{name} cannot add any."
            raise ValueError(fault)
