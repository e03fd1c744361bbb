"""The model file: damaged and newer files are refused, and saving never leaves half a file."""

import errno
import os
import resource
import stat
import threading
from pathlib import Path

import pytest
from support.streams import accuracy, archived, rough, small, teach

import edge_ht
from edge_ht.errors import ModelFileError
from edge_ht.models import MODEL_TYPES, from_bytes, storage

SAVED = Path(__file__).with_name("saved")  # written by scripts/save-format-examples


@pytest.fixture
def model(kind):
    return teach(small(kind), rough(200))


def test_a_saved_model_answers_as_it_did(model, tmp_path):
    model.save(str(tmp_path / "a name.eht"))
    loaded = edge_ht.load(tmp_path / "a name.eht")
    assert (type(loaded), repr(loaded), loaded.nodes()) == (type(model), repr(model), model.nodes())
    assert all(loaded.answer_one(x) == model.answer_one(x) for x, _ in rough(50, seed=1))
    assert [path.name for path in tmp_path.iterdir()] == ["a name.eht"]


def test_every_model_type_has_a_file_in_the_present_format():
    assert {path.stem for path in SAVED.glob(f"version-{storage.VERSION}/*")} == set(MODEL_TYPES)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_files_of_every_format_open_predict_and_learn(path, kernel):
    model, rows = edge_ht.load(path), archived(seed=1)[-500:]
    assert (model.kind, model.rows_learned, model.nominal) == (path.stem, 1500, ["room"])
    assert sorted(model.labels) == ["alarm", "busy", "idle", "low"]
    assert accuracy(model, rows) > 0.7  # the commonest label has 0.36
    assert accuracy(teach(model, rows), rows) > 0.7


def test_cut_extended_and_flipped_files_are_refused(model):
    data = model.to_bytes()
    places = [*range(40), *range(40, len(data), len(data) // 100), len(data) - 1]
    flipped = [data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in places]
    for damaged in [*flipped, *(data[:at] for at in places), data + b"\n"]:
        with pytest.raises(ModelFileError, match="damaged"):
            from_bytes(damaged)


@pytest.mark.parametrize("contents", [b"", b"co2,occupied\n612,yes\n", bytes(4096)])
def test_another_kind_of_file_is_refused_by_name(contents, tmp_path):
    (tmp_path / "office.eht").write_bytes(contents)
    with pytest.raises(ModelFileError, match=r"office\.eht: not an edge_ht model"):
        edge_ht.load(tmp_path / "office.eht")


def test_a_newer_format_asks_for_an_upgrade(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", storage.VERSION + 1)
        data = model.to_bytes()
    with pytest.raises(ModelFileError, match=r"newer than this release.*upgrade"):
        from_bytes(data)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        (None, {"type": "future"}, "'future', needs a newer"),
        ("arguments", {"future": 1}, "'future' needs a newer"),
        (None, {"arguments": []}, "damaged"),
        (None, {"names": None}, "damaged"),
        ("arguments", {"max_bytes": 10}, "damaged"),
        ("arguments", {"max_bytes": "many"}, "damaged"),
        ("names", {"labels": ["low"]}, "names do not match"),
        ("names", {"numbers": ["a"] * 4}, "repeat"),
        ("names", {"coded": ["unknown"]}, "damaged"),
        ("names", {"words": []}, "names do not match"),
        ("names", {"width": float("inf")}, "damaged"),
    ],
)
def test_a_right_checksum_does_not_excuse_wrong_contents(model, part, change, message):
    meta, core = storage.unpack(model.to_bytes())
    (meta[part] if part else meta).update(change)
    with pytest.raises(ModelFileError, match=message):
        from_bytes(storage.pack(meta, core))


def test_a_failed_save_keeps_the_old_file(model, tmp_path):
    path = tmp_path / "model.eht"
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match=r"model\.eht") as failure:
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.errno == errno.EFBIG
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]


def test_a_reader_never_sees_half_a_file(tmp_path):
    path, model = tmp_path / "model.eht", teach(small("lmht"), rough(200))
    model.save(path)
    writer = threading.Thread(target=lambda: [model.save(path) for _ in range(20)])
    writer.start()
    while writer.is_alive():
        assert path.read_bytes() == model.to_bytes()


def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    path, link = tmp_path / "model.eht", tmp_path / "current.eht"
    path.touch(0o600)
    link.symlink_to(path)
    small("lmht").save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert edge_ht.load(path).kind == "lmht"


def test_saving_to_a_pipe_writes_into_it():
    model, (reading, writing) = small("lmht"), os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        try:
            model.save(f"/dev/fd/{writing}")
        finally:
            os.close(writing)
        assert pipe.read() == model.to_bytes()


def test_a_missing_directory_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/model\.eht"):
        small("lmht").save(tmp_path / "absent" / "model.eht")
