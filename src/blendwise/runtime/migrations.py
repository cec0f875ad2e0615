"""Bring the manifest of an older file to the present format. Its arrays stay as they are."""

import math
from typing import Any


def migrated(model: dict[str, Any], version: int) -> dict[str, Any]:
    return _from_format_1(model) if version == 1 else model


def _from_format_1(model: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held its metadata as free JSON under "notes", with the columns' formats."""
    notes = model.pop("notes")
    notes["file"] = notes.pop("table", {})
    formats = notes["file"].get("formats", {}).pop("columns", {})
    for column in model["schema"]["described"]:
        column["format"] = formats.get(column["name"], {})
    notes["decisions"] = {
        name: {"threshold": threshold, "positive": model["decision"]["positive"]}
        for name, threshold in notes.get("thresholds", {}).items()
    }
    if test := notes.get("test"):
        board = {key: test[key] for key in ("metric", "greater_is_better")}
        board["entries"] = [_with_nan(entry, "score") for entry in test["leaderboard"]]
        verdict = _with_nan(test["verdict"], "blend_score", "member_score", "gain")
        notes["test"] = {"rows": test["rows"], "leaderboard": board, "verdict": verdict}
    return model | {"metadata": notes}


def _with_nan(record: dict[str, Any], *scores: str) -> dict[str, Any]:
    """The scores of test rows had None for a number that is not finite."""
    interval = [math.nan if end is None else end for end in record["interval"]]
    absent = {name: math.nan for name in scores if record[name] is None}
    return record | absent | {"interval": interval}
