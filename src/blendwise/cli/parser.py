"""The commands, their options and their help. Nothing here may import a slow library."""

import math
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from .. import __version__

# Named here too, because help must not wait for the libraries that their own modules import.
PRESETS = ("fast", "default", "best")
COMBINERS = ("auto", "greedy", "pool", "mean", "rank", "logistic", "linear", "tree")
_TABLE_OUT = "a .csv, .xlsx, .parquet or .json file (default: CSV on standard output)"


def _checked(kind: type, suits: Callable[[Any], bool], expected: str) -> Callable[[str], Any]:
    """An argparse type that converts to `kind`, and refuses a value that does not suit."""

    def convert(text: str) -> Any:
        with suppress(ValueError):
            if suits(value := kind(text)):
                return value
        raise ArgumentTypeError(f'expected {expected}, but got "{text}"')

    return convert


_share = _checked(float, lambda x: 0 < x < 1, "a share between 0 and 1, such as 0.3")
_coverage = _checked(float, lambda x: 0 < x < 1, "a share between 0 and 1, such as 0.9")
_seconds = _checked(float, lambda x: 0 < x < math.inf, "a number of seconds above 0")
_probability = _checked(float, lambda x: 0 <= x <= 1, 'a number from 0 to 1, or "auto"')
_count = _checked(int, lambda n: n >= 1, "a whole number from 1 up")
_folds = _checked(int, lambda n: n >= 2, "a whole number from 2 up")
_jobs = _checked(int, bool, "a number of cores, or -1 for all")
_seed = _checked(int, lambda n: 0 <= n < 2**32, "a whole number from 0 to 4294967295")


def _threshold(text: str) -> float | str:
    return text if text == "auto" else _probability(text)


def _levels(text: str) -> list[float]:
    return [_coverage(level) for level in text.split(",")]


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


def _add_columns(group: Any, option: str, help: str) -> None:
    """An option that names any number of columns."""
    help = f"{help}; may be repeated"
    group.add_argument(option, action="append", default=[], metavar="COL", help=help)


def _add_model_file(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .blend file")
    parser.add_argument(
        "--trust", action="store_true", help="open a model that runs its own estimators' code"
    )


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading, where a file leaves something open").add_argument
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or number")
    add("--header-row", type=_count, metavar="N", help="the line or row of the column names")
    add("--no-header", action="store_true", help="there are no names: use c1, c2, ...")
    add("--encoding", metavar="NAME", help="such as utf-8, cp1252 or gbk")
    add("--na", action="append", default=[], metavar="WORD", help="also means missing; repeatable")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--decimal", metavar="MARK", help='the decimal mark, "." or ","')


def _add_roles(parser: ArgumentParser, for_learning: bool) -> Any:
    """The options that give columns a role or a kind. Returns their group."""
    group = parser.add_argument_group("columns")
    add = group.add_argument
    add("--target", required=for_learning, metavar="COL", help="the column to predict")
    add("--group", metavar="COL", help="rows of one group stay together")
    add("--time", metavar="COL", help="dates or numbers that put the rows in order")
    add("--weight", metavar="COL", help="how much each row counts")
    if for_learning:
        add("--id", metavar="COL", help="names each row, and is not learned from")
        _add_columns(group, "--categorical", "read as categories, even if it holds numbers")
        _add_columns(group, "--text", "learn from its words")
        _add_columns(group, "--number", "read as numbers, and anything else in it as missing")
        _add_columns(group, "--date", "read as dates, and anything else in it as missing")
    return group


def _add_metric(group: Any, default: str) -> None:
    help = f"such as roc_auc, f1, qwk, mae, rmsle or quantile:0.9 (default: {default})"
    group.add_argument("--metric", metavar="NAME", help=help)


def _add_combining(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("combining")
    add = group.add_argument
    add("--task", choices=("classification", "regression"), help="default: from the target")
    _add_metric(group, "log_loss or rmse")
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


def _add_training(parser: ArgumentParser) -> None:
    """All that `fit` and `compare` have in common."""
    parser.add_argument("table", metavar="TABLE", help="a CSV, Excel, Parquet or JSON Lines file")
    roles = _add_roles(parser, for_learning=True)
    _add_columns(roles, "--drop", "leave out")
    _add_columns(roles, "--increasing", "the prediction never falls as this rises")
    _add_columns(roles, "--decreasing", "the prediction never rises as this rises")
    group = parser.add_argument_group("members")
    either = group.add_mutually_exclusive_group().add_argument
    either("--preset", choices=PRESETS, help="which members, and how much effort")
    either("--members", type=_members, metavar="A,B,C", help="such as linear,lightgbm,mlp")
    either = group.add_mutually_exclusive_group().add_argument
    either("--holdout", type=_share, metavar="SHARE", help="blend: hold out this share of the rows")
    either("--folds", type=_folds, metavar="K", help="stack: hold out each of K folds in turn")
    add = group.add_argument
    add("--no-refit", action="store_true", help="keep the split models, as textbook blending does")
    _add_combining(parser)
    add = parser.add_argument_group("resources").add_argument
    add("--time-limit", type=_seconds, metavar="S", help="seconds for the whole command")
    add("--jobs", type=_jobs, default=-1, metavar="N", help="cores to use (default: all)")
    add("--scheduler", metavar="ADDRESS", help="fit the members on this Dask cluster")
    add("--cache", metavar="DIR", help="keep finished fits here, and reuse them")
    _add_reading(parser)


def _add_submission(parser: ArgumentParser) -> None:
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
    _add_training(parser)


def _predict(parser: ArgumentParser) -> None:
    _add_model_file(parser)
    add = parser.add_argument
    add("table", metavar="TABLE", help="the rows to predict")
    add("--out", metavar="FILE", help=_TABLE_OUT)
    _add_columns(parser, "--keep", "copy to the output")
    add("--interval", type=_coverage, metavar="SHARE", help="add bounds, for regression")
    add(
        "--quantile",
        type=_levels,
        action="extend",
        default=[],
        metavar="A,B",
        help="add quantiles, such as 0.1,0.9, for regression",
    )
    _add_submission(parser)
    add("--reasons", type=_count, metavar="N", help="add each row's N strongest columns, in words")
    add(
        "--background", metavar="TABLE", help="what --reasons compares with (default: typical rows)"
    )
    _add_reading(parser)


def _evaluate(parser: ArgumentParser) -> None:
    _add_model_file(parser)
    parser.add_argument("table", metavar="TABLE", help="rows with a target that are new to it")
    _add_metric(parser, "the model's own")
    parser.add_argument("--by", metavar="COL", help="also score each value of this column")
    parser.add_argument("--report", metavar="FILE", help="write the report, with these scores")
    roles = _add_roles(parser, for_learning=False)
    roles.description = "By default, those given to fit."
    _add_reading(parser)


def _compare(parser: ArgumentParser) -> None:
    help = "the share of the rows to score on (default: 0.25)"
    parser.add_argument("--test-size", type=_share, default=0.25, metavar="SHARE", help=help)
    _add_training(parser)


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
    add("--out", metavar="FILE", help=_TABLE_OUT)
    _add_roles(parser, for_learning=True)
    _add_combining(parser)
    _add_submission(parser)
    _add_reading(parser)
    parser.set_defaults(drop=[])


def _report(parser: ArgumentParser) -> None:
    _add_model_file(parser)
    parser.add_argument("--out", default="report.html", metavar="FILE", help="default: report.html")


class Command(NamedTuple):
    """A command's help, and the function that declares its options."""

    purpose: str
    usage: str = ""
    example: str = ""
    declare: Callable[[ArgumentParser], None] | None = None


COMMANDS = {
    "fit": Command(
        "Learn a blend from a table, and say whether it beats its best member.",
        usage="TABLE --target COL",
        example="customers.csv --target churned --out churn.blend --report churn.html",
        declare=_fit,
    ),
    "predict": Command(
        "Predict each row of a table.",
        usage="MODEL TABLE",
        example="churn.blend new.csv --keep name --out predictions.xlsx",
        declare=_predict,
    ),
    "evaluate": Command(
        "Score a model and its members on new rows.",
        usage="MODEL TABLE",
        example="churn.blend last_month.csv --metric roc_auc",
        declare=_evaluate,
    ),
    "compare": Command(
        "Score each member, blending and stacking on the same test rows.",
        usage="TABLE --target COL",
        example="customers.csv --target churned --preset fast",
        declare=_compare,
    ),
    "combine": Command(
        "Blend files of predictions, without the models.",
        usage="OOF_FILE... --truth TABLE --target COL",
        example="a.csv b.csv --truth train.csv --target y --apply a_test.csv b_test.csv",
        declare=_combine,
    ),
    "report": Command(
        "Write one HTML page about a model.",
        usage="MODEL",
        example="churn.blend --out churn.html",
        declare=_report,
    ),
    "demo": Command("Run two textbook recipes and a built-in blend on small data sets."),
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
    for name, (purpose, usage, example, declare) in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            usage=f"%(prog)s {usage}".rstrip() + " [options]",
            epilog=f"example:\n  blendwise {name} {example}".rstrip(),
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_argument("--json", action="store_true", help="print the results as JSON")
        if declare:
            declare(command)
    return parser
