"""Work out which columns of a prediction file belong to which member and class."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from blendwise.table.wording import examples, listed, quoted

_PREFIX = re.compile(r"^(proba|prob|probability|pred|class|p)[_ ]", re.IGNORECASE)

# For each member, its columns by class position. None stands for "no class is named".
Members = dict[str, dict[int | None, str]]


def group_columns(names: Sequence[str], classes: Sequence[Any] | None, file: str) -> Members:
    """The members in a file. One that the columns do not name is called ""."""
    if classes is None:
        return {name if len(names) > 1 else "": {None: name} for name in names}
    positions = {_label_key(label): index for index, label in enumerate(classes)}
    positions |= {str(label): index for index, label in enumerate(classes)}
    members: Members = {}
    for name in names:
        member, position = _member_and_class(name, positions)
        if position in members.setdefault(member, {}):
            twice = examples([members[member][position], name])
            raise ValueError(f"Columns {twice} of {file} name the same class.")
        members[member][position] = name
    if "" in members:
        # As `blendwise predict` writes it, the predicted label stands beside the probabilities.
        members.pop("prediction", None)
        if strange := [name for name in members if name.startswith("proba_")]:
            raise ValueError(
                f"Column {quoted(strange[0])} of {file} names none of the classes: "
                f"{listed(classes)}."
            )
    if len(names) == 1 and None in members.get(names[0], {}):
        return {"": members[names[0]]}
    return members


def _label_key(label: Any) -> str:
    return re.sub(r"^(-?\d+)\.0*$", r"\1", str(label).strip().casefold())


def _member_and_class(name: str, positions: dict[str, int]) -> tuple[str, int | None]:
    splits = [("", name), *((name[: m.start()], name[m.end() :]) for m in re.finditer(":", name))]
    for member, rest in splits:
        for label in (rest.removeprefix("proba_"), rest, _PREFIX.sub("", rest)):
            if (position := positions.get(label, positions.get(_label_key(label)))) is not None:
                return member, position
    return name, None


def probabilities(
    columns: dict[int | None, np.ndarray], classes: Sequence[Any], positive: int, subject: str
) -> np.ndarray:
    """One column for each class. With two classes, either gives the other."""
    if len(classes) == 2 and len(columns) == 1:
        ((position, values),) = columns.items()
        position = positive if position is None else position
        columns = {position: values, 1 - position: 1 - values}
    if absent := [label for index, label in enumerate(classes) if index not in columns]:
        raise ValueError(
            f"{subject} has no probabilities for {examples(absent)}. Each class needs a column "
            f"named like {quoted(f'proba_{absent[0]}')}."
        )
    table = np.column_stack([columns[index] for index in range(len(classes))])
    # The slack allows for probabilities that were saved with two decimals.
    slack = 0.01 + 0.005 * len(classes)
    if table.min() < -1e-6 or np.abs(table.sum(axis=1) - 1).max() > slack:
        raise ValueError(
            f"{subject} does not hold probabilities, which lie between 0 and 1 and add up to 1. "
            "If the target is a quantity, use --task regression; if a column is the ID, use --id."
        )
    return table
