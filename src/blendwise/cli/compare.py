"""`blendwise compare`."""

from argparse import Namespace
from dataclasses import replace

from ..runtime.messages import on_command_line
from ..runtime.wording import counted
from ..training.comparison import compare_methods
from .console import print_results
from .fit import fit_arguments
from .settings import fit_settings, within_time_limit
from .training_table import print_summary, read_training_table

# The members alone, blending with and without a refit, and stacking.
FITS = 4


def run(args: Namespace) -> None:
    training = read_training_table(args)
    # Each method infers a schema from its own rows, with the kinds that the whole file gave.
    kinds = {
        each.name: "ignore" if each.left_out else each.kind for each in training.schema.columns
    }
    settings = replace(fit_settings(args, training), columns=kinds)
    facts = print_summary(training, args.json)
    arguments = fit_arguments(training)
    result = compare_methods(within_time_limit(settings, args, FITS), arguments, args.test_size)
    reason = on_command_line(result.splits.message)
    text = f"{reason}\n\nScores on {counted(result.test_rows, 'test row')}, best first\n\n{result}"
    splits = {"kind": result.splits.kind, "reason": reason}
    print_results(facts | result.to_dict() | {"splits": splits}, text, args.json)
