import json

import pytest

import edge_ht
from edge_ht.bench import passes, workload
from edge_ht.cli import main
from edge_ht.models import MODEL_TYPES, create


@pytest.fixture
def logger(tmp_path):
    lines = ["temp,mode,state,note"]
    for i in range(300):
        mode = ["eco", "boost", ""][i % 3]
        lines.append(f"{20 + i % 7 if i else ''},{mode},{'' if i == 9 else mode or 'off'},{i % 2}")
    path = tmp_path / "my_room.csv"
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def test_every_model_is_measured(capsys):
    kernel = edge_ht.simd()
    assert main(["bench", "--seconds", "1", "--json", "--no-river"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert results["simd"] == edge_ht.simd() == kernel
    assert [m["name"] for m in results["models"]] == [type(create(k)).__name__ for k in MODEL_TYPES]
    for kind, model in zip(MODEL_TYPES, results["models"], strict=True):
        assert len(model["rows_per_s_runs"]) == results["repeats"] > 1
        assert 0 < model["latency_us"]["median"] <= model["latency_us"]["p99"]
        assert model["joules_per_million_rows"] > model["joules_per_million_rows_above_idle"] >= 0
        assert set(model["rows_per_s_by_kernel"] or ["scalar"]) == {"scalar", kernel}
        assert bool(model["rows_per_s_by_threads"]) == ("n_threads" in create(kind).get_params())


def test_a_files_rows_and_accuracy_are_those_of_reading_it_row_by_row(logger):
    rows = workload.from_file(edge_ht.files.read(logger, label="state"))
    pairs = [(x, y) for x, y in edge_ht.files.read(logger, label="state") if y is not None]
    present = [({k: v for k, v in x.items() if v is not None}, y) for x, y in pairs]
    assert list(rows.examples(0, rows.rows)) == present
    model = create("lmht")
    right = sum(model.test_then_train_one(x, y) == y for x, y in pairs)
    assert passes.one_pass(passes.Ours(rows, "lmht"), rows.rows)[:2] == (299, right)


def test_a_slow_learner_stops_at_its_budget():
    class Slow:
        def feed(self, start, stop):
            return 0, (stop - start) / 100

    assert passes.one_pass(Slow(), 50_000, budget=3).seconds == pytest.approx(3, abs=0.2)


def test_river_markdown_and_a_plot(logger, tmp_path, capsys):
    pytest.importorskip("river")
    picture = tmp_path / "bench.png"
    options = ["--label", "state", "--model", "lmht", "--markdown", "--plot", str(picture)]
    assert main(["bench", logger, "--seconds", "0.3", *options]) == 0
    page = capsys.readouterr().out
    assert "my\\_room.csv: 299 rows, 3 features, 3 classes" in page
    assert "| River HoeffdingTree |" in page
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_an_estimate_says_so_and_why(capsys):
    options = ["--model", "gaht", "--no-river", "--seconds", "0.1"]
    energy = ["--energy", "meter=ina226", "--energy", "device=9-0099", "--energy", "idle_watts=2.5"]
    assert main(["bench", *options, *energy]) == 0
    text = capsys.readouterr().out
    assert "ESTIMATED" in text
    assert "2.5 W idle" in text
    assert "no ina226 meter was found" in text


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--energy", "watts=3"], "watts"), (["--seconds", "0"], "--seconds"), (["no.csv"], "no.csv")],
)
def test_a_wrong_argument_is_named(words, cause, capsys):
    assert main(["bench", *words]) == 1
    assert cause in capsys.readouterr().err


def test_a_file_takes_the_options_that_its_errors_advise(tmp_path, capsys):
    path = tmp_path / "log.csv"
    path.write_text("id,x,y\n" + "".join(f"{i},{i % 7},{i % 2}\n" for i in range(99)), "utf-16")
    command = ["bench", str(path), "--model", "lmht", "--no-river", "--seconds", "0.2", "--json"]
    assert main(command) == 1
    assert "--encoding utf-16" in capsys.readouterr().err
    assert main([*command, "--encoding", "utf-16", "--keep", "id"]) == 0
    assert json.loads(capsys.readouterr().out)["stream"]["features"] == 2
