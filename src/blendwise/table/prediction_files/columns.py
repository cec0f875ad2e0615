"""Work out which columns of a prediction file belong to which member and class."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...runtime.wording import examples, listed, quoted

_PREFIX = re.compile(r"^(proba|prob|probability|pred|class|p)[_ ]", re.IGNORECASE)

# For each member, its columns by class position. None stands for "no class is named".
type Members = dict[str, dict[int | None, str]]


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


def class_scores(
    columns: dict[int | None, np.ndarray], classes: Sequence[Any], positive: int, subject: str
) -> np.ndarray:
    """Probabilities or margins: a column for each class, or one for the second of two."""
    if len(classes) == 2 and len(columns) == 1:
        ((position, scores),) = columns.items()
        scores = scores if (positive if position is None else position) else 1 - scores
    elif absent := [label for index, label in enumerate(classes) if index not in columns]:
        raise ValueError(
            f"{subject} has no probabilities for {examples(absent)}. Each class needs a column "
            f"named like {quoted(f'proba_{absent[0]}')}."
        )
    else:
        scores = np.column_stack([columns[index] for index in range(len(classes))])
    # A rank means something else among more or fewer rows, so it would not carry over to new ones.
    if np.ptp(scores) > 1 and (2 * scores % 1 == 0).all():
        raise ValueError(
            f"{subject} holds neither probabilities nor scores, but whole numbers. Divide ranks by "
            "the number of rows. If it is the ID, use --id; for a quantity, --task regression."
        )
    return scores
