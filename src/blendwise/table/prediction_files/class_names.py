"""Which class a column's name, or a cell, stands for."""

import re
from collections.abc import Sequence
from typing import Any

_CLASS_PREFIX = re.compile(r"^(proba|prob|probability|pred|class|p)[_ ]", re.IGNORECASE)


class ClassNames:
    """Finds the position of a class among `classes`, whatever its letter case or a ".0"."""

    def __init__(self, classes: Sequence[Any], target: str) -> None:
        self._target_prefix = re.compile(rf"^{re.escape(target)}[_ ]", re.IGNORECASE)
        self._positions = {_key(label): index for index, label in enumerate(classes)}
        self._positions |= {str(label): index for index, label in enumerate(classes)}

    def of_label(self, text: str) -> int | None:
        return self._positions.get(text, self._positions.get(_key(text)))

    def of_column(self, name: str) -> int | None:
        """The class of a column called "proba_yes", "yes", "class_yes" or "<target>_yes"."""
        unprefixed = [prefix.sub("", name) for prefix in (_CLASS_PREFIX, self._target_prefix)]
        for label in (name.removeprefix("proba_"), name, *unprefixed):
            if (position := self.of_label(label)) is not None:
                return position
        return None

    def of_member_column(self, name: str) -> tuple[str, int | None]:
        """The member and the class of a column called "gbm:proba_yes", "proba_yes" or "gbm"."""
        splits = [(name[: m.start()], name[m.end() :]) for m in re.finditer(":", name)]
        for member, rest in [("", name), *splits]:
            if (position := self.of_column(rest)) is not None:
                return member, position
        return name, None


def _key(label: Any) -> str:
    return re.sub(r"^(-?\d+)\.0*$", r"\1", str(label).strip().casefold())
