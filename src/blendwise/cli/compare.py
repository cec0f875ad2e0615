"""`blendwise compare`."""

from argparse import Namespace

from ..estimators.compare import compare
from ..runtime.wording import counted
from .console import show
from .settings import fitting_seconds, make_estimator
from .table_summary import announce
from .training_table import read_training_table

# The members alone, blending with and without a refit, and stacking.
FITS = 4


def run(args: Namespace) -> None:
    training = read_training_table(args)
    model = make_estimator(args, training.target)
    facts = announce(training, args.json)
    model.set_params(time_limit=fitting_seconds(args, FITS))
    rows = training.rows
    result = compare(model, rows.X, training.target.y, test_size=args.test_size, **rows.extras)
    text = f"Scores on {counted(result.test_rows, 'test row')}, best first\n\n{result}"
    show(facts | result.to_dict(), text, args.json)
