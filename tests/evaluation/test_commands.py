"""edge-ht eval and edge-ht predict."""

import csv
import fcntl
import gzip
import io
import json
import os
import pty
import random
import struct
import subprocess
import sys
import termios

import pytest

import edge_ht
from edge_ht.cli import main
from edge_ht.evaluation import progress

ROLLING = '[[rolling]]\nfields = ["level"]\nseconds = 90\nstatistics = ["change"]'


def room(rows=600):
    generator = random.Random(1)
    lines = ["id,time,co2,mode,state"]
    for i in range(rows):
        co2 = generator.choice([450, 900]) + generator.randint(0, 500) / 10
        label = "" if i % 10 == 9 else "occupied" if co2 > 700 else "empty"
        mode = generator.choice(["eco", "boost"])
        lines.append(f"{i},2024-03-01 {i // 60:02}:{i % 60:02},{co2},{mode},{label}")
    return "\n".join(lines) + "\n"


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "room.csv").write_text(room())

    def run(line, status=0):
        assert main(line.split()) == status
        output = capfd.readouterr()
        return output.err if status else json.loads(output.out) if "--json" in line else output.out

    return run


def test_the_report(cli):
    report = cli("eval room.csv --json --model lmht --set grace_period=50 --save room.eht")
    assert (report["rows"], report["rows_scored"]) == (600, 540)
    assert min(report[key] for key in ("accuracy", "kappa", "kappa_m", "kappa_t")) > 0.95
    assert report["file"]["features"] == {"co2": "number", "mode": "category"}
    assert report["file"]["left_out"] == {"id": "an id", "time": "a timestamp"}
    assert report["simd"] == edge_ht.simd()
    assert report["energy"].keys() >= {"joules", "joules_per_row", "source", "measured"}
    assert report["rows_per_s"] == pytest.approx(600 / report["seconds"])
    assert report["ram_hours"] <= report["model_bytes"] / 2**30 * report["seconds"] / 3600
    model = edge_ht.load("room.eht")
    assert (model.kind, model.grace_period, model.rows_learned) == ("lmht", 50, 540)


def test_the_summary_says_how_the_file_was_read(cli):
    text = " ".join(cli("eval room.csv --ignore MODE --delay 3 --folds 2 --plot run.png").split())
    for fact in [
        "room.csv: CSV, commas, 600 rows",
        "label state: empty, occupied (60 of the rows have none",
        "features numbers: co2",
        "left out id (an id) time (a timestamp) mode (ignored)",
        "repeat the last label",
        "mean of 2 folds, labels 3 rows late",
    ]:
        assert fact in text


def test_a_packed_pipe_is_read_without_numpy():
    script = "import sys; from edge_ht.cli import main; main(['eval', '-', '--json']);"
    script += "assert not {'numpy', 'msgspec', 'tqdm'} & sys.modules.keys()"
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=gzip.compress(room().encode())
    )
    assert json.loads(output)["rows"] == 600


def test_a_long_run_shows_progress_on_a_terminal(cli, monkeypatch):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    with os.fdopen(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        cli("eval room.csv")
        assert b"% |" in os.read(screen, 4096)
    os.close(screen)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label co2", "'co2', is a continuous number"),
        ("--model oak", "unknown model type 'oak'"),
        ("--set size=1", "no argument 'size'"),
        ("--set nominal=moed", "no column is named 'moed'"),
        ("--ignore mode,co", "no column 'co'"),
        ("--set size", "KEY=VALUE"),
        ("--folds 2 --save m.eht", "drop it to --save"),
        ("--save room.csv", "is an input"),
        ("--save nowhere/m.eht", "no folder nowhere"),
        ("--time time", "only with --config"),
    ],
)
def test_refusals(cli, options, message):
    assert message in cli(f"eval room.csv {options}", status=1)


def test_a_file_without_labels_saves_nothing(cli, tmp_path):
    (tmp_path / "new.csv").write_text("x,y\n1,\n2,\n")
    assert "'y', is missing in every row" in cli("eval new.csv --save m.eht", status=1)
    assert not (tmp_path / "m.eht").exists()


def test_predict_adds_what_the_model_answers(cli):
    cli("eval room.csv --save room.eht")
    model = edge_ht.load("room.eht")
    rows = list(csv.DictReader(io.StringIO(cli("predict room.eht room.csv"))))
    for row, original in zip(rows, csv.DictReader(io.StringIO(room())), strict=True):
        label, odds, _ = model.answer_one({"co2": float(row["co2"]), "mode": row["mode"]})
        assert float(row.pop("confidence")) == pytest.approx(odds[label], abs=6e-4)
        assert row == {**original, "prediction": label}


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            "=note,co2\n=1+1,-5\n@x,460\n",
            ["'=note,co2,prediction", "'=1+1,-5,'=low", "'@x,460,'=low"],
        ),
        ('note,co2\n"-a,b",910\n', ["note,co2,prediction", '"\'-a,b",910,high']),
        ("mode;co2\neco;910,5\n", ["mode;co2;prediction;confidence", "eco;910,5;high;"]),
        (
            "@relation r\n@attribute a real\n@attribute co2 real\n@data\n{1 910}\n",
            ["a,co2,", "0,910,high"],
        ),
        (
            '{"co2": 910, "a": {"b": "x"}}\n',
            ['{"co2": 910, "a": {"b": "x"}, "prediction": "high", "conf'],
        ),
    ],
)
def test_predict_keeps_the_form_and_disarms_formulas(cli, tmp_path, text, lines):
    (tmp_path / "old.csv").write_text("co2,y\n" + "-5,=low\n460,=low\n900,high\n920,high\n" * 50)
    (tmp_path / "new").write_text(text)
    cli("eval old.csv --save m.eht")
    written = cli("predict m.eht new").splitlines()
    assert [line[: len(start)] for line, start in zip(written, lines, strict=True)] == lines


def test_predict_keeps_each_json_row_with_its_answer(cli, tmp_path):
    cli("eval room.csv --save room.eht")
    rows = [{"n": i, "co2": [460, 920][i % 3 == 0], "prediction": "old"} for i in range(3000)]
    lines = [*map(json.dumps, rows[:999]), "", "# note", json.dumps(rows[999:1009])]
    (tmp_path / "new").write_text("\r\n".join([*lines, *map(json.dumps, rows[1009:])]))
    written = [json.loads(line) for line in cli("predict room.eht new").splitlines()]
    assert min(row.pop("confidence") for row in written) > 0.5
    labels = {460: "empty", 920: "occupied"}
    assert written == [{**row, "prediction_4": labels[row["co2"]]} for row in rows]


def test_predict_refuses_a_file_of_other_columns(cli, tmp_path):
    cli("eval room.csv --save room.eht")
    (tmp_path / "pump.csv").write_text("rpm,amps\n1,2\n")
    assert "has rpm, amps, but the model was taught co2, mode" in cli(
        "predict room.eht pump.csv", 1
    )


def configure(tmp_path, top="", tables=""):
    text = f'name = "room"\n{top}\n[mqtt]\n[[source]]\ntopic = "room"\n{tables}\n'
    (tmp_path / "room.toml").write_text(text)


def test_a_plain_configuration_gives_the_plain_model(cli, tmp_path):
    configure(tmp_path, tables='[label]\nfield = "state"\n[model]\ntype = "lmht"')
    cli("eval room.csv --config room.toml --save piped.eht")
    cli("eval room.csv --model lmht --save plain.eht")
    assert (tmp_path / "piped.eht").read_bytes() == (tmp_path / "plain.eht").read_bytes()


@pytest.mark.parametrize("stamp", ["{0}/03/2024,{1:02}:{2:02}", "2024-03-{0:02},{1}:{2:02}"])
def test_rolling_features_take_their_time_from_the_file(cli, tmp_path, stamp):
    generator, lines, level = random.Random(1), ["Date,Time,level,trend"], 0
    for i in range(1500):
        level += (step := generator.choice([-1, 1]))
        lines.append(f"{stamp.format(13 + i // 1440, i // 60 % 24, i % 60)},{level},{step}")
    (tmp_path / "tank.csv").write_text("\n".join(lines))
    configure(tmp_path, tables=ROLLING)
    report = cli("eval tank.csv --config room.toml --model lmht --json")
    assert report["file"]["time"] == ["Date", "Time"]
    assert report["accuracy"] > 0.95 > 0.6 > cli("eval tank.csv --model lmht --json")["accuracy"]


def test_a_date_that_reads_two_ways_needs_an_option(cli, tmp_path):
    (tmp_path / "tank.csv").write_text("when,level,y\n01/02/2024 10:00,1,a\n")
    configure(tmp_path, tables=ROLLING)
    assert "row 1, column 'when'" in cli("eval tank.csv --config room.toml", status=1)
    assert cli("eval tank.csv --config room.toml --day-first --json")["rows"] == 1


def test_rows_on_a_timer(cli, tmp_path):
    configure(tmp_path, tables="[rows]\nevery = 20")
    assert cli("eval room.csv --config room.toml --json")["rows"] == 599 * 3


def test_each_key_has_its_own_model(cli, tmp_path):
    rows = (f"{'ab'[i % 2]},{i // 2 % 2},{(i + i // 2) % 2}\n" for i in range(150))
    (tmp_path / "fleet.csv").write_text("device,x,y\n" + "".join(rows))
    configure(tmp_path, top='key_field = "device"')
    report = cli("eval fleet.csv --config room.toml --model lmht --json")
    assert (report["keys"], report["rows"], report["file"]["features"]) == (2, 150, {"x": "number"})
    assert report["accuracy"] > 0.9
    assert "shared_model" in cli("eval fleet.csv --config room.toml --save m.eht", status=1)


def test_predict_finds_features_in_any_letter_case(cli, tmp_path):
    cli("eval room.csv --save room.eht")
    (tmp_path / "new.csv").write_text("CO2,Mode\n460,eco\n920,eco\n")
    (tmp_path / "both.csv").write_text("CO2,co2\n920,460\n460,920\n")
    (tmp_path / "new.jsonl").write_text('{"CO2": 460}\n{"CO2": 920}\n')
    for name in ("new.csv", "both.csv", "new.jsonl"):
        first, second = cli(f"predict room.eht {name}").splitlines()[-2:]
        assert ("empty" in first, "occupied" in second) == (True, True)


@pytest.mark.parametrize(
    "line",
    [
        'office/sensors {{"co2": {co2}, "t": 21, "state": "{state}"}}',
        "12:00:01.123 -> {co2},21,{state}",
        "co2:{co2},t:21,state:{state}",
        "co2={co2} t=21 state={state}",
    ],
)
def test_console_output_is_refused_with_a_command_that_mends_it(cli, tmp_path, line):
    rows = [{"co2": 450, "state": "empty"}, {"co2": 900, "state": "busy"}] * 20
    (tmp_path / "log").write_text("".join(line.format(**row) + "\n" for row in rows))
    script = cli("eval log", 1).split("sed '")[1].split("'")[0]
    (tmp_path / "mended").write_bytes(subprocess.check_output(["sed", script, "log"]))
    report = cli("eval mended --json")
    assert report["class_rows"] == {"busy": 20, "empty": 20}
    assert list(report["file"]["features"].values()) == ["number", "number"]


def test_a_feature_that_only_counts_up_is_pointed_out(cli, tmp_path):
    rows = "".join(f"{i},{i % 7},{i % 2}\n" for i in range(99))
    (tmp_path / "log.csv").write_text(f"sample,x,y\n{rows}")
    (note,) = cli("eval log.csv --json")["file"]["notes"]
    assert note.startswith("'sample' rises")


def test_predict_as_json_has_the_same_answers(cli):
    cli("eval room.csv --save room.eht")
    rows = list(csv.DictReader(io.StringIO(cli("predict room.eht room.csv"))))
    assert cli("predict room.eht room.csv --json") == {
        "rows": 600,
        "predictions": [
            {"label": row["prediction"], "confidence": float(row["confidence"])} for row in rows
        ],
    }


def test_predict_finds_a_python_models_words_and_numbered_features(cli, tmp_path):
    edge_ht.LMHT().fit([["Eco"], ["Boost"]] * 20, ["low", "high"] * 20).save("modes.eht")
    (tmp_path / "modes.csv").write_text("0\nBOOST\neco\nboost\n")
    answers = cli("predict modes.eht modes.csv --header 1 --json")["predictions"]
    assert [answer["label"] for answer in answers] == ["high", "low", "high"]


def test_names_on_the_command_line_may_be_in_any_letter_case(cli):
    report = cli("eval room.csv --model LMHT --set nominal=MODE --ignore CO2 --json")
    assert (report["model"], report["parameters"]["nominal"]) == ("lmht", ["mode"])
    edge_ht.LMHT().fit([{"mode": "Eco"}, {"mode": "Boost"}] * 20, ["low", "high"] * 20).save("m")
    for word, label in ("ECO", "low"), ("boost", "high"):
        assert cli(f'inspect m --explain {{"Mode":"{word}"}} --json')["label"] == label


def test_the_wrong_file_is_named(cli):
    cli("eval room.csv --save room.eht")
    assert cli("eval room.eht", 1) == "edge-ht: room.eht is a saved model, not a file of rows\n"
    assert cli("eval nothing.csv", 1) == "edge-ht: nothing.csv: No such file or directory\n"


def test_a_kernel_that_the_cpu_lacks_is_one_line():
    command = [sys.executable, "-m", "edge_ht", "eval", "room.csv"]
    environment = {**os.environ, "EDGE_HT_SIMD": "mmx"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stderr.startswith("edge-ht: EDGE_HT_SIMD: this CPU has no 'mmx' kernel")


@pytest.mark.parametrize("blank", ["\t", "\n", "\N{NO-BREAK SPACE}"])
def test_predict_disarms_a_formula_behind_a_blank(cli, tmp_path, blank):
    cli("eval room.csv --save room.eht")
    (tmp_path / "new.tsv").write_text(f'co2\tnote\n500\t"{blank}=1+1"\n600\tfine\n', "utf-8")
    rows = csv.DictReader(io.StringIO(cli("predict room.eht new.tsv")), delimiter="\t")
    assert [row["note"] for row in rows] == [f"'{blank}=1+1", "fine"]
