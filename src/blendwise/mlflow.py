"""An MLflow flavour. A saved model carries the runtime, so serving it needs no blendwise."""

import os
import platform
import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

try:
    import mlflow
    import yaml
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType
except ImportError as error:
    raise ImportError(
        'This needs MLflow. In a clone of blendwise, run: pip install ".[mlflow]"'
    ) from error

from . import __version__, runtime
from .runtime.columns import Column
from .runtime.file import UntrustedModelError, load
from .runtime.predictor import Predictor

FLAVOR_NAME = "blendwise"
MODEL_FILE = "model.blend"
# Under a name of its own, the copy hides neither an installed blendwise nor another version's copy.
BUNDLED_RUNTIME = f"blendwise_runtime_{__version__.replace('.', '_')}"
SERVING_LIBRARIES = ("mlflow-skinny", "numba", "numpy", "pandas")
# What a model needs besides, if it calls estimators that have no array form.
ESTIMATOR_LIBRARIES = ("narwhals", "polars", "scikit-learn", "skops")


def save_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    mlflow_model: Model | None = None,
    signature: ModelSignature | None = None,
    code_paths: Sequence[str | os.PathLike[str]] = (),
    extra_pip_requirements: Sequence[str] = (),
    metadata: dict[str, Any] | None = None,
) -> None:
    """Write a fitted or loaded blend as an MLflow model.

    Parameters
    ----------
    model : BlendClassifier, BlendRegressor or a loaded model
    path : str or path
        A folder that is empty or does not exist yet.
    signature : ModelSignature, optional
        By default it has the schema's columns, and the parameters that the model can answer.
    code_paths : list of paths
        Modules and packages that your own members need.
    extra_pip_requirements : list of str
        Added to the light requirements.
    mlflow_model, metadata
        As in MLflow's own flavours.
    """
    folder = Path(path)
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"Cannot save the model in {folder}: the folder is not empty.")
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / MODEL_FILE)
    predictor, estimator_types = _reopened(folder / MODEL_FILE)
    _bundle(folder / "code", code_paths)
    _write_environment(
        folder, [*_requirements(predictor, estimator_types), *extra_pip_requirements]
    )

    description = mlflow_model or Model()
    description.signature = signature or _signature(predictor)
    description.metadata = metadata or description.metadata
    description.add_flavor(FLAVOR_NAME, blendwise_version=__version__, data=MODEL_FILE)
    mlflow.pyfunc.add_to_model(
        description,
        loader_module=f"{BUNDLED_RUNTIME}.pyfunc",
        data=MODEL_FILE,
        code="code",
        conda_env="conda.yaml",
        python_env="python_env.yaml",
    )
    description.save(str(folder / "MLmodel"))


def log_model(model: Any, name: str | None = None, **options: Any) -> Any:
    """Log a blend to the active run. `options` are those of `save_model` and of `Model.log`."""
    return Model.log(None, sys.modules[__name__], name=name, model=model, **options)


def load_model(
    model_uri: str | os.PathLike[str],
    dst_path: str | None = None,
    *,
    trusted: Sequence[Any] | bool = (),
) -> Predictor:
    """The blend at a path or an MLflow URI, as `blendwise.load` gives it. No bundled code runs."""
    folder = mlflow.artifacts.download_artifacts(os.fspath(model_uri), dst_path=dst_path)
    if FLAVOR_NAME not in Model.load(folder).flavors:
        raise ValueError(f"{model_uri} is an MLflow model, but not one of blendwise.")
    return load(Path(folder, MODEL_FILE), trusted)


def _reopened(path: Path) -> tuple[Predictor, list[str]]:
    """The model that was just saved, and the types of the estimators that its file holds."""
    try:
        return load(path), []
    except UntrustedModelError as error:
        return load(path, trusted=True), error.types


def _bundle(code: Path, own_paths: Sequence[str | os.PathLike[str]]) -> None:
    without_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(runtime.__path__[0], code / BUNDLED_RUNTIME, ignore=without_caches)
    for path in own_paths:
        Path(path).resolve().copy_into(code)


def _requirements(predictor: Predictor, estimator_types: list[str]) -> list[str]:
    names = set(SERVING_LIBRARIES)
    if predictor.schema.container == "sparse":
        names.add("scipy")
    if estimator_types:
        homes = packages_distributions()
        modules = {name.partition(".")[0] for name in estimator_types} - {"blendwise"}
        names.update(ESTIMATOR_LIBRARIES, *(homes.get(module, ()) for module in modules))
    return [f"{name}=={version(name)}" for name in sorted(names)]


def _write_environment(folder: Path, requirements: list[str]) -> None:
    python = platform.python_version()
    conda = {
        "name": "blendwise",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": requirements}],
    }
    virtualenv = {"python": python, "dependencies": ["-r requirements.txt"]}
    (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
    (folder / "conda.yaml").write_text(yaml.safe_dump(conda))
    (folder / "python_env.yaml").write_text(yaml.safe_dump(virtualenv))


def _signature(predictor: Predictor) -> ModelSignature:
    schema = predictor.schema
    if schema.named:
        columns: list[Any] = [ColSpec(_input_type(column), name) for name, column in schema.items()]
        inputs = Schema(columns)
    else:
        inputs = None  # An array's columns go by position, which the model checks itself.
    if predictor.classes:
        parameters = [ParamSpec("probabilities", "boolean", False)]
    else:
        parameters = [
            ParamSpec("interval", "double", 0.0),
            ParamSpec("quantiles", "double", [], shape=(-1,)),
        ]
    return ModelSignature(inputs, None, ParamSchema(parameters))


def _input_type(column: Column) -> Any:
    """MLflow's types where they change nothing, and otherwise any, which the model then reads.

    MLflow would refuse whole numbers as doubles, cut off a fraction to fit them as integers, and
    parse dates without the column's format.
    """
    dtype = column.dtype.lower()
    if column.kind == "number" and dtype.startswith("float"):
        return "double"
    if column.kind in ("category", "text") and dtype.startswith("str"):
        return "string"
    return AnyType()
