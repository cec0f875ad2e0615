"""The commands and their help. Nothing here may import a library that is slow to load."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable
from typing import NoReturn

from .. import __version__
from . import options

TABLE_OUT = "a .csv, .xlsx, .parquet or .json file (default: CSV on standard output)"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One message, as for any other mistake, and not a screen of usage."""
        raise ValueError(f'{message}. See "{self.prog} --help".')


def _fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", default="model.blend", metavar="FILE", help="the model (default: model.blend)")
    add("--test", metavar="TABLE", help="rows that are not learned from, and decide the verdict")
    add("--report", metavar="FILE", help="also write an HTML page about the model")
    add("--oof-out", metavar="FILE", help="also write the held-out predictions, for combine")
    options.add_training(parser)


def _predict(parser: ArgumentParser) -> None:
    options.add_model_file(parser)
    add = parser.add_argument
    add("table", metavar="TABLE", help="the rows to predict")
    add("--out", metavar="FILE", help=TABLE_OUT)
    options.add_columns(parser, "--keep", "copy to the output")
    add("--interval", type=options.coverage, metavar="SHARE", help="add bounds, for regression")
    options.add_reading(parser)


def _evaluate(parser: ArgumentParser) -> None:
    options.add_model_file(parser)
    parser.add_argument("table", metavar="TABLE", help="rows with a target that are new to it")
    options.add_metric(parser, "the model's own")
    options.add_roles(parser, for_learning=False).description = "By default, those given to fit."
    options.add_reading(parser)


def _compare(parser: ArgumentParser) -> None:
    help = "the share of the rows to score on (default: 0.25)"
    parser.add_argument("--test-size", type=options.share, default=0.25, metavar="SHARE", help=help)
    options.add_training(parser)


def _combine(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="OOF_FILE", help="held-out predictions: tables or .npy files")
    add("--truth", required=True, metavar="TABLE", help="the table with those rows' targets")
    add(
        "--apply",
        action="extend",
        nargs="+",
        default=[],
        metavar="TEST_FILE",
        help="the same members' predictions for new rows, to blend",
    )
    add("--out", metavar="FILE", help=TABLE_OUT)
    options.add_roles(parser, for_learning=True)
    options.add_combining(parser)
    options.add_reading(parser)
    parser.set_defaults(drop=[])


def _report(parser: ArgumentParser) -> None:
    options.add_model_file(parser)
    parser.add_argument("--out", default="report.html", metavar="FILE", help="default: report.html")


# Each command's purpose, arguments, example, and the function that declares its options.
COMMANDS: dict[str, tuple[str, str, str, Callable[[ArgumentParser], None] | None]] = {
    "demo": ("Run two textbook recipes and a built-in blend on small data sets.", "", "", None),
    "fit": (
        "Learn a blend from a table, and say whether it beats its best member.",
        "TABLE --target COL",
        "customers.csv --target churned --out churn.blend --report churn.html",
        _fit,
    ),
    "predict": (
        "Predict each row of a table.",
        "MODEL TABLE",
        "churn.blend new.csv --keep name --out predictions.xlsx",
        _predict,
    ),
    "evaluate": (
        "Score a model and its members on new rows.",
        "MODEL TABLE",
        "churn.blend last_month.csv --metric roc_auc",
        _evaluate,
    ),
    "compare": (
        "Score each member, blending and stacking on the same test rows.",
        "TABLE --target COL",
        "customers.csv --target churned --preset fast",
        _compare,
    ),
    "combine": (
        "Blend files of predictions, without the models.",
        "OOF_FILE... --truth TABLE --target COL",
        "a.csv b.csv --truth train.csv --target y --apply a_test.csv b_test.csv",
        _combine,
    ),
    "report": (
        "Write one HTML page about a model.",
        "MODEL",
        "churn.blend --out churn.html",
        _report,
    ),
}


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="blendwise",
        description="Blend several models for a table, and learn whether it was worth it.",
        epilog="example:\n  blendwise fit customers.csv --target churned\n"
        "  blendwise predict model.blend new.csv --out predictions.csv",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"blendwise {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (purpose, arguments, example, declare) in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            usage=f"%(prog)s {arguments}".rstrip() + " [options]",
            epilog=f"example:\n  blendwise {name} {example}".rstrip(),
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_argument("--json", action="store_true", help="print the results as JSON")
        if declare:
            declare(command)
    return parser
