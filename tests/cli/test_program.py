import os
import shlex
import signal
import subprocess
import sys

import polars as pl
import pytest

import blendwise
from blendwise.cli import parser as command_line
from blendwise.cli.parser import COMMANDS, build_parser
from blendwise.combine.recipes import NAMES
from blendwise.members.presets import PRESETS

PROGRAM = [sys.executable, "-m", "blendwise"]
FIT = "fit train.csv --target churned --members linear"
posix_only = pytest.mark.skipif(os.name != "posix", reason="It uses POSIX signals and pipes.")


def libraries_loaded_by(*lines):
    script = (
        "import sys; from blendwise.cli import main\n"
        f"assert not any(main(line.split()) for line in {lines!r})\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    return set(ended.stderr.decode().split())


def test_help_loads_no_heavy_library():
    loaded = libraries_loaded_by("--help", "--version", *(f"{name} --help" for name in COMMANDS))
    assert not loaded & {"numpy", "polars", "sklearn"}


def test_predict_loads_no_training_library():
    loaded = libraries_loaded_by("predict churn.blend new.csv")
    assert not loaded & {"sklearn", "scipy", "pandas", "numba", "lightgbm", "pyarrow"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_ends_with_an_example_that_parses(run, command):
    example = shlex.split(run(f"{command} --help").out.split("example:")[1])
    assert build_parser().parse_args(example[1:]).command == command


def test_the_version_is_the_packages(run):
    assert run("--version").out == f"blendwise {blendwise.__version__}\n"


def test_the_choices_are_the_librarys():
    assert set(command_line.PRESETS) == set(PRESETS)
    assert set(command_line.COMBINERS) == set(NAMES)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("fit train.csv", "required: --target"),
        ("fit absent.csv --target y", "absent.csv: there is no such file"),
        ("fit train.csv --target churn", 'Did you mean "churned"?'),
        ("fit empty.csv --target y", "empty.csv is empty"),
        ("fit header.csv --target churned", "no rows"),
        ("fit loyal.csv --target churned", "only one class, no"),
        ("fit blank.csv --target churned", "No row of blank.csv has a value"),
        ("fit lone.csv --target churned", "no column to learn"),
        ("fit train.csv --target joined", "holds dates"),
        ("fit train.csv --target churned --members tree", 'no built-in member "tree"'),
        ("fit train.csv --target spend --positive 1", "--threshold and --positive need two"),
        ("fit train.csv --target spend --task regression --combiner logistic", "needs classes"),
        (f"{FIT} --task regression", 'holds text, such as "'),
        (f"{FIT} --metric rocauc", "--metric takes the name"),
        (f"{FIT} --metric rmse", "does not suit"),
        (f"{FIT} --positive maybe", "not one of the classes: no, yes"),
        (f"{FIT} --holdout 30", "--holdout: expected a share"),
        (f"{FIT} --holdout 0.3 --folds 3", "not allowed with"),
        (f"{FIT} --folds 500", "500 folds need at least 500 rows, and"),
        (f"{FIT} --drop churned", "is the target, so --drop"),
        (f"{FIT} --weight city", '"city" (--weight) must hold numbers'),
        (f"{FIT} --time city", "must hold dates or numbers"),
        (f"{FIT} --out nowhere/m.blend", "does not exist"),
        (f"{FIT} --out train.csv", "also an input"),
        (f"{FIT} --report model.blend", "its own name"),
        (f"{FIT} --oof-out oof.doc", "extension must be"),
        (f"{FIT} --test lone.csv", "missing from lone.csv"),
        ("predict absent.blend new.csv", "absent.blend: there is no such file"),
        ("predict new.csv churn.blend", "not a blendwise model"),
        ("predict cut.blend new.csv", "truncated or damaged"),
        ("predict churn.blend ageless.csv", 'Column "age" is missing from ageless.csv'),
        ("predict churn.blend new.csv --keep nome", 'Column "nome" is not in new.csv'),
        ("predict churn.blend new.csv --interval 0.9", "--interval is for regression"),
        ("predict churn.blend new.csv --out churn.blend", "also an input"),
        ("evaluate churn.blend ageless.csv", 'Column "age" is missing'),
        ("evaluate churn.blend new.csv --target city", "one of the model's inputs"),
        ("evaluate churn.blend blank.csv", "No row of blank.csv has a value"),
        ("combine new.csv --truth train.csv --target spend --out o.csv", "with --apply"),
        ("report churn.blend --out churn.blend", "also an input"),
    ],
)
def test_a_mistake_exits_2_with_one_message(refusal, folder, customers, line, message):
    (folder / "empty.csv").touch()
    (folder / "cut.blend").write_bytes((folder / "churn.blend").read_bytes()[:-9])
    customers.clear().write_csv("header.csv")
    customers.with_columns(churned=pl.lit("no")).write_csv("loyal.csv")
    customers.with_columns(churned=None).write_csv("blank.csv")
    customers.select("churned").write_csv("lone.csv")
    customers.drop("age").write_csv("ageless.csv")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in refusal(line)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_missing_extra_says_what_to_install(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "blendwise.training.cluster", raising=False)
    assert "[dask]" in refusal(f"{FIT} --scheduler tcp://127.0.0.1:1")


def test_a_warning_is_one_plain_line(fit, customers):
    customers.with_columns(copy="churned").write_csv("leaky.csv")
    [line] = fit("leaky.csv --target churned").err.splitlines()
    assert line.startswith('Note: Column "copy" alone nearly gives away the target')


@posix_only
def test_a_closed_pipe_is_quiet():
    command = [*PROGRAM, "predict", "churn.blend", "new.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix_only
def test_ctrl_c_exits_130_and_leaves_no_model(folder):
    command = [*PROGRAM, "fit", "train.csv", "--target", "spend", "--folds", "100"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run that was started in the background would hand down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline().startswith(b"Read 120 rows")
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=20)[1]
    assert (process.returncode, errors) == (130, b"blendwise: Interrupted.\n")
    assert not (folder / "model.blend").exists()
