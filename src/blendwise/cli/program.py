"""Run one command, and turn the way it ends into an exit status."""

import io
import os
import sys
import time
from collections.abc import Sequence
from importlib import import_module

from .console import error_text, print_to_stderr, warnings_as_notes
from .parser import build_parser

# Exit statuses. The last two are what a shell reports for SIGINT and SIGPIPE.
OUT_OF_MEMORY = 1
MISTAKE = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run blendwise with these arguments, or with the process's own, and give its exit status."""
    own_process = argv is None
    if own_process and isinstance(sys.stdout, io.TextIOWrapper):
        # A console that cannot show a column's name must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    status = _status(argv)
    if own_process and status in (INTERRUPTED, PIPE_CLOSED):
        # A usual exit would wait for fits that cannot be stopped, or flush the closed pipe again.
        os._exit(status)
    return status


def _status(argv: Sequence[str] | None) -> int:
    try:
        status = _run(argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _stop("Interrupted.", INTERRUPTED)
    except BrokenPipeError:
        return PIPE_CLOSED
    except MemoryError:
        return _stop("error: There is not enough memory for this table.", OUT_OF_MEMORY)
    except (ValueError, OSError, ImportError) as error:
        return _stop(f"error: {error_text(error)}", MISTAKE)
    return status


def _run(argv: Sequence[str] | None) -> int:
    started = time.perf_counter()
    try:
        args = build_parser().parse_args(argv)
    except SystemExit as end:  # argparse has printed the help or the version.
        return int(end.code or 0)
    args.started = started
    command = import_module(f".{args.command}", __package__)
    with warnings_as_notes():
        command.run(args)
    return 0


def _stop(message: str, status: int) -> int:
    print_to_stderr(f"blendwise: {message}")
    return status
