"""Name prediction files, and pair each held-out file with its test file."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...runtime.wording import listed
from ..formats.source import StrPath

_ROLES = re.compile(
    r"oof|test|train|val|valid|validation|holdout|held|heldout|out|cv|sub|submission|preds?"
    r"|predictions?"
)


def file_names(paths: Sequence[Path]) -> list[str]:
    """A distinct name for each file: its stem, or more of its path where stems repeat."""
    if len({path.resolve() for path in paths}) < len(paths):
        twice = next(p for i, p in enumerate(paths) if p.resolve() in map(Path.resolve, paths[:i]))
        raise ValueError(f"{twice} is given twice.")
    stems = [path.stem for path in paths]
    with_folders = [f"{path.resolve().parent.name}/{path.stem}" for path in paths]
    distinct = (names for names in (stems, with_folders) if len(set(names)) == len(names))
    return next(distinct, [str(path) for path in paths])


def pair_files(held_out: Iterable[StrPath], tests: Iterable[StrPath]) -> dict[Path, Path]:
    """Each held-out file's test file: the one with the same name but for words such as "test".

    >>> pairs = pair_files(["a.csv", "oof_xgb.npy"], ["test_xgb.npy", "a_test.csv"])
    >>> [test.name for test in pairs.values()]
    ['a_test.csv', 'test_xgb.npy']
    """
    held_paths, test_paths = list(map(Path, held_out)), list(map(Path, tests))
    if len(held_paths) == len(test_paths) == 1:
        return {held_paths[0]: test_paths[0]}
    by_key: dict[tuple[str, ...], list[Path]] = {}
    for path, name in zip(test_paths, file_names(test_paths), strict=True):
        by_key.setdefault(_key(name), []).append(path)
    pairs: dict[Path, Path] = {}
    for path, name in zip(held_paths, file_names(held_paths), strict=True):
        found = by_key.get(_key(name), [])
        if len(found) != 1 or found[0] in pairs.values():
            raise ValueError(
                f"Cannot tell which test file belongs to {path} among "
                f"{listed(found or test_paths)}. Name them alike, as in a.csv with a_test.csv, "
                "or oof_xgb.csv with test_xgb.csv."
            )
        pairs[path] = found[0]
    if spare := [path for path in test_paths if path not in pairs.values()]:
        raise ValueError(f"No held-out file belongs to {listed(spare)}.")
    return pairs


def _key(name: str) -> tuple[str, ...]:
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return tuple(word for word in words if not _ROLES.fullmatch(word))
