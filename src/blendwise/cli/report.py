"""`blendwise report`."""

from argparse import Namespace

from ..report.page import write_report
from .console import print_results
from .files import check_outputs, open_model


def run(args: Namespace) -> None:
    check_outputs([args.model], [args.out])
    write_report(open_model(args), args.out)
    print_results({"report": args.out}, f"Wrote the report to {args.out}.", args.json)
