"""The commands, their options and their help. Nothing here may import a slow library."""

import math
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Callable
from typing import Any, NoReturn

from .. import __version__

# Named here too, because help must not wait for the libraries that their own modules import.
PRESETS = ("fast", "default", "best")
COMBINERS = ("auto", "greedy", "pool", "mean", "rank", "logistic", "linear", "tree")
TABLE_OUT = "a .csv, .xlsx, .parquet or .json file (default: CSV on standard output)"


def _checked(kind: type, suits: Callable[[Any], bool], expected: str) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            if suits(value := kind(text)):
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f'expected {expected}, but got "{text}"')

    return convert


share = _checked(float, lambda x: 0 < x < 1, "a share between 0 and 1, such as 0.3")
coverage = _checked(float, lambda x: 0 < x < 1, "a share between 0 and 1, such as 0.9")
_seconds = _checked(float, lambda x: 0 < x < math.inf, "a number of seconds above 0")
_chance = _checked(float, lambda x: 0 <= x <= 1, 'a number from 0 to 1, or "auto"')
_count = _checked(int, lambda n: n >= 1, "a whole number from 1 up")
_folds = _checked(int, lambda n: n >= 2, "a whole number from 2 up")
_jobs = _checked(int, bool, "a number of cores, or -1 for all")
_seed = _checked(int, lambda n: 0 <= n < 2**32, "a whole number from 0 to 4294967295")


def _threshold(text: str) -> float | str:
    return text if text == "auto" else _chance(text)


def _levels(text: str) -> list[float]:
    return [coverage(level) for level in text.split(",")]


def _cost(text: str) -> tuple[str, float]:
    """The two classes, still joined by their comma because either may hold one, and the cost."""
    classes, _, cost = text.rpartition("=")
    if "," not in classes:
        raise ArgumentTypeError(f'expected TRUE,PREDICTED=COST, such as yes,no=5, but got "{text}"')
    return classes, _checked(float, math.isfinite, 'a number after "="')(cost)


def _members(text: str) -> list[str]:
    if names := text.replace(",", " ").split():
        return list(dict.fromkeys(names))
    raise ArgumentTypeError("expected names such as linear,lightgbm")


def add_columns(group: Any, option: str, help: str) -> None:
    help = f"{help}; may be repeated"
    group.add_argument(option, action="append", default=[], metavar="COL", help=help)


def add_model_file(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .blend file")
    parser.add_argument(
        "--trust", action="store_true", help="open a model that runs its own estimators' code"
    )


def add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading, where a file leaves something open").add_argument
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or number")
    add("--header-row", type=_count, metavar="N", help="the line or row of the column names")
    add("--no-header", action="store_true", help="there are no names: use c1, c2, ...")
    add("--encoding", metavar="NAME", help="such as utf-8, cp1252 or gbk")
    add("--na", action="append", default=[], metavar="WORD", help="also means missing; repeatable")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--decimal", metavar="MARK", help='the decimal mark, "." or ","')


def add_roles(parser: ArgumentParser, for_learning: bool) -> Any:
    group = parser.add_argument_group("columns")
    add = group.add_argument
    add("--target", required=for_learning, metavar="COL", help="the column to predict")
    add("--group", metavar="COL", help="rows of one group stay together")
    add("--time", metavar="COL", help="dates or numbers that put the rows in order")
    add("--weight", metavar="COL", help="how much each row counts")
    if for_learning:
        add("--id", metavar="COL", help="names each row, and is not learned from")
        add_columns(group, "--categorical", "read as categories, even if it holds numbers")
        add_columns(group, "--text", "learn from its words")
        add_columns(group, "--number", "read as numbers, and anything else in it as missing")
        add_columns(group, "--date", "read as dates, and anything else in it as missing")
    return group


def add_metric(group: Any, default: str) -> None:
    help = f"such as roc_auc, f1, qwk, mae, rmsle or quantile:0.9 (default: {default})"
    group.add_argument("--metric", metavar="NAME", help=help)


def add_combining(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("combining")
    add = group.add_argument
    add("--task", choices=("classification", "regression"), help="default: from the target")
    add_metric(group, "log_loss or rmse")
    add(
        "--cost",
        type=_cost,
        action="append",
        default=[],
        metavar="TRUE,PREDICTED=COST",
        help="what a mistake costs, where others cost 1; may be repeated",
    )
    add("--combiner", choices=COMBINERS, default="auto", metavar="NAME", help=", ".join(COMBINERS))
    add("--max-members", type=_count, metavar="N", help="the most members that the blend may keep")
    add("--positive", metavar="CLASS", help="of two classes, the one to find")
    add(
        "--threshold",
        type=_threshold,
        default="auto",
        metavar="T",
        help="the probability from which the positive class is predicted",
    )
    add("--seed", type=_seed, default=0, metavar="N", help="default: 0")


def add_training(parser: ArgumentParser) -> None:
    """All that `fit` and `compare` have in common."""
    parser.add_argument("table", metavar="TABLE", help="a CSV, Excel, Parquet or JSON Lines file")
    roles = add_roles(parser, for_learning=True)
    add_columns(roles, "--drop", "leave out")
    add_columns(roles, "--increasing", "the prediction never falls as this rises")
    add_columns(roles, "--decreasing", "the prediction never rises as this rises")
    group = parser.add_argument_group("members")
    either = group.add_mutually_exclusive_group().add_argument
    either("--preset", choices=PRESETS, help="which members, and how much effort")
    either("--members", type=_members, metavar="A,B,C", help="such as linear,lightgbm,mlp")
    either = group.add_mutually_exclusive_group().add_argument
    either("--holdout", type=share, metavar="SHARE", help="blend: hold out this share of the rows")
    either("--folds", type=_folds, metavar="K", help="stack: hold out each of K folds in turn")
    add = group.add_argument
    add("--no-refit", action="store_true", help="keep the split models, as textbook blending does")
    add_combining(parser)
    add = parser.add_argument_group("resources").add_argument
    add("--time-limit", type=_seconds, metavar="S", help="seconds for the whole command")
    add("--jobs", type=_jobs, default=-1, metavar="N", help="cores to use (default: all)")
    add("--scheduler", metavar="ADDRESS", help="fit the members on this Dask cluster")
    add("--cache", metavar="DIR", help="keep finished fits here, and reuse them")
    add_reading(parser)


def add_submission(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("competitions").add_argument
    add("--submission", metavar="SAMPLE", help="write this sample file's columns, IDs and rows")
    add("--submit", choices=("labels", "probabilities"), help="default: as the sample shows")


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
    add_training(parser)


def _predict(parser: ArgumentParser) -> None:
    add_model_file(parser)
    add = parser.add_argument
    add("table", metavar="TABLE", help="the rows to predict")
    add("--out", metavar="FILE", help=TABLE_OUT)
    add_columns(parser, "--keep", "copy to the output")
    add("--interval", type=coverage, metavar="SHARE", help="add bounds, for regression")
    add(
        "--quantile",
        type=_levels,
        action="extend",
        default=[],
        metavar="A,B",
        help="add quantiles, such as 0.1,0.9, for regression",
    )
    add_submission(parser)
    add("--reasons", type=_count, metavar="N", help="add each row's N strongest columns, in words")
    add(
        "--background", metavar="TABLE", help="what --reasons compares with (default: typical rows)"
    )
    add_reading(parser)


def _evaluate(parser: ArgumentParser) -> None:
    add_model_file(parser)
    parser.add_argument("table", metavar="TABLE", help="rows with a target that are new to it")
    add_metric(parser, "the model's own")
    parser.add_argument("--by", metavar="COL", help="also score each value of this column")
    parser.add_argument("--report", metavar="FILE", help="write the report, with these scores")
    add_roles(parser, for_learning=False).description = "By default, those given to fit."
    add_reading(parser)


def _compare(parser: ArgumentParser) -> None:
    help = "the share of the rows to score on (default: 0.25)"
    parser.add_argument("--test-size", type=share, default=0.25, metavar="SHARE", help=help)
    add_training(parser)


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
    add_roles(parser, for_learning=True)
    add_combining(parser)
    add_submission(parser)
    add_reading(parser)
    parser.set_defaults(drop=[])


def _report(parser: ArgumentParser) -> None:
    add_model_file(parser)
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
