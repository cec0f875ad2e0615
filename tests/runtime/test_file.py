import contextlib
import hashlib
import json
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from blendwise import load
from blendwise.cli import main
from blendwise.runtime import codec, file_format, kernels

STORED = sorted(Path(__file__).parent.glob("format_?/*.blend"))


def predictions(model, rows):
    if not model.classes:
        return np.column_stack([model.predict(rows), model.predict_interval(rows, 0.5)])
    return model.predict_proba(rows) if hasattr(model, "predict_proba") else model.blend(rows)


def recorded(path):
    return json.loads(path.with_suffix(".json").read_text())


def sections(path):
    return [bytearray(section) for section in file_format.read_sections(path)[1:]]


def write(path, text, arrays, packed, version=1):
    text = text + b" " * (-len(text) % 8)
    body = (
        file_format.HEADER.pack(file_format.MAGIC, version, len(text), len(arrays), len(packed))
        + text
        + arrays
        + packed
    )
    path.write_bytes(body + hashlib.sha256(body).digest())


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_file_of_any_format_opens_whole(path, tmp_path):
    from blendwise.report.page import write_report

    model, expected = load(path), recorded(path)
    np.testing.assert_allclose(
        predictions(model, expected["rows"]), expected["predictions"], rtol=1e-9, atol=1e-12
    )
    assert model.predict(expected["rows"]).tolist() == pytest.approx(expected["labels"])
    assert model.verdict_.blend_score == expected["blend_score"]
    if "shares" in expected:
        shares = model.explain(expected["rows"][:2]).values
        np.testing.assert_allclose(shares, expected["shares"], atol=1e-5)
    write_report(model, tmp_path / "report.html")
    assert model.verdict_.best_member in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_stored_files_cover_every_array_form():
    used = {
        name for path in STORED for name in re.findall(rb'"step":"(\w+)"', bytes(sections(path)[0]))
    }
    assert {name.decode() for name in used} == set(codec.STEPS) - {"Foreign", "OnMatrix"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: b"", "not a blendwise model"),
        (lambda b: b"\x80\x04" + b, "not a blendwise model"),
        (lambda b: b[:-100], "truncated"),
        (lambda b: b + b"\0", "truncated or damaged"),
        (lambda b: b[:12] + b"\x09" + b[13:], "format 9, which is newer"),
        (lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:], "checksum"),
    ],
)
def test_a_damaged_file_is_named(damage, message, tmp_path):
    (tmp_path / "m.blend").write_bytes(damage(STORED[0].read_bytes()))
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "m.blend")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with open(tmp_path / "m.blend", "wb") as huge:
        huge.write(file_format.HEADER.pack(file_format.MAGIC, 1, 0, 2**34, 0))
        huge.truncate(file_format.HEADER.size + 2**34 + 32)
    with pytest.raises(ValueError, match="too large"):
        load(tmp_path / "m.blend")


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_any_changed_byte_is_noticed(path, tmp_path):
    rng, original = np.random.default_rng(0), path.read_bytes()
    for place in [*range(file_format.HEADER.size), *rng.integers(len(original), size=40)]:
        changed = bytearray(original)
        changed[place] ^= int(rng.integers(1, 256))
        (tmp_path / "m.blend").write_bytes(changed)
        with pytest.raises(ValueError, match=r"m\.blend"):
            load(tmp_path / "m.blend")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_forged_file_is_refused_or_safe_to_run(path, tmp_path, monkeypatch):
    """With a true checksum, only validation guards the kernels. NumPy raises on a bad index."""
    monkeypatch.setattr(kernels, "has_numba", lambda: False)
    rng, rows, refused = np.random.default_rng(0), recorded(path)["rows"][:2], 0
    for trial in range(120):
        text, arrays, packed = sections(path)
        if trial % 2:
            numbers = list(
                re.finditer(rb"(?<=[:\[,])\d+(?=[,\]}])", text[: text.index(b'"leaderboard"')])
            )
            number = numbers[rng.integers(len(numbers))]
            text[number.start() : number.end()] = rng.choice(
                [b"0", b"-1", b"3", b"9999999999", b"null", b"[]"]
            )
        else:
            places = re.findall(rb'"<i4","shape":\[([1-9]\d*)\],"offset":(\d+)', text)
            size, offset = map(int, places[rng.integers(len(places))])
            np.frombuffer(arrays, "<i4", size, offset)[rng.integers(size)] = rng.choice(
                [-1, 0, 1, 77, 2**31 - 1]
            )
        write(tmp_path / "m.blend", text, arrays, packed, int(path.parent.name[-1]))
        try:
            model = load(tmp_path / "m.blend")
        except ValueError:
            refused += 1
        else:
            with contextlib.suppress(ValueError):
                assert len(model.predict(rows)) == 2
    assert refused > 40


def test_a_save_that_is_killed_leaves_the_old_file_whole(tmp_path):
    target = tmp_path / "m.blend"
    target.write_bytes(STORED[0].read_bytes())
    script = f"""
import os, blendwise
model = blendwise.load({str(STORED[1])!r})
os.fsync = lambda _: os.kill(os.getpid(), 9)
model.save({str(target)!r})
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode != 0
    assert target.read_bytes() == STORED[0].read_bytes()


def test_a_file_of_format_1_keeps_its_tables_conventions_and_its_test_scores(tmp_path):
    """The new rows hold 1.234 and 01/02/2024, which only the training file's habits settle."""
    folder = Path(__file__).parent / "format_1_command_line"
    model, out, page = str(folder / "model.blend"), tmp_path / "out.csv", tmp_path / "page.html"
    assert main(["predict", model, str(folder / "new.csv"), "--out", str(out)]) == 0
    expected = pl.read_csv(folder / "predictions.csv", schema_overrides={"prediction": pl.String})
    assert_frame_equal(pl.read_csv(out, schema=expected.schema), expected, rel_tol=1e-9)
    assert main(["report", model, "--out", str(page)]) == 0
    assert "1 test row" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_file_can_be_saved_in_the_present_format(path, tmp_path):
    old, rows = load(path), recorded(path)["rows"]
    old.save(tmp_path / "m.blend")
    new = load(tmp_path / "m.blend")
    assert file_format.read_sections(tmp_path / "m.blend").version == file_format.FORMAT
    np.testing.assert_array_equal(predictions(new, rows), predictions(old, rows))
    assert repr(new.metadata) == repr(old.metadata)


DOUBLINGS = [{"step": "Apply", "function": "both_classes"}] * 40


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("class_dtype", "U50000000", "too long"),
        ("class_dtype", "(50000000,)i8", "too long"),
        ("class_dtype", "U1", "another type"),
        ("classes", [str(i) for i in range(5000)], "too many classes"),
        ("classes", [["a"], ["b"]], "not one value"),
        ("features", {"step": "Chain", "steps": DOUBLINGS}, "too many outputs"),
    ],
)
def test_an_edited_size_is_refused_before_it_is_allocated(field, value, cause, tmp_path):
    text, arrays, packed = sections(STORED[0])
    manifest = json.loads(text)
    if field == "features":  # Its array must stay in its place.
        value = value | {"steps": [manifest["model"][field], *value["steps"]]}
    manifest["model"][field] = value
    write(tmp_path / "m.blend", json.dumps(manifest).encode(), arrays, packed)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cause):
            load(tmp_path / "m.blend")
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
