import json
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import pandas as pd
import pytest
import torch

import robench
from tests.toys import verdicts

TOY_RUN = "--plugin toy.py run -d blobs -t linf=0.1"


def in_new_process(line):
    command = [sys.executable, "-X", "importtime", "-m", "robench", *line.split()]
    return subprocess.run(command, capture_output=True, text=True)


def test_only_the_result_is_on_standard_output(robench_cli):
    result = robench_cli(f"{TOY_RUN} -v sign -a push --format json")
    assert result.exit_code == 0
    assert [row["robust_accuracy"] for row in json.loads(result.stdout)] == [0.4]
    assert "a plugin that talks" in result.stderr and "[1/1] push on sign" in result.stderr
    assert robench_cli("report runs/default --format json").stdout == result.stdout


def test_a_failure_leaves_a_hole_and_a_bad_exit_status(robench_cli):
    result = robench_cli(f"{TOY_RUN} -v sign -a broken -a push")
    assert result.exit_code == 1
    assert "40.0%" in result.stdout
    assert "failed: attack broken: ValueError: out of luck" in result.stdout
    assert 'toy.py", line' in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TOY_RUN} -v sign -a noisy -f sor:alhpa=1", "sor: unknown option 'alhpa' (did you mean"),
        (f"{TOY_RUN} -v sign -a noisy -a psuh", "did you mean 'push'"),
        (f"{TOY_RUN} -v sign -a noisy -t l3=1", "unknown limit 'l3'"),
        (f"{TOY_RUN} -v sign -a noisy --ids 1,77", "no sample has the id '77'"),
        (f"{TOY_RUN} -v sign -a noisy --device gpu", "no device 'gpu'"),
        (f"{TOY_RUN} -v sign -a noisy -v pointnet:weights=no.safetensors", "no.safetensors"),
        (f"{TOY_RUN} -v sign -a noisy -f dup-net:weights=no.pth", "no.pth does not exist"),
        (f"{TOY_RUN} -v sign -a noisy -f sor+dup-net:weights=toy.py", "toy.py is neither a"),
        (f"{TOY_RUN} -v sign -a noisy --out toy.py/run", "cannot keep a run in"),
        (f"{TOY_RUN} --limt 3", "--limit"),
        ("run --plugin toy.py", "comes before the command"),
        ("run quik", "did you mean 'quick'"),
        ("rnu", "did you mean 'run'"),
        ("report nowhere", "does not exist"),
        ("list atacks", "did you mean 'attacks'"),
        ("describe l3", "did you mean 'l3a'"),
        ("--plugin nowhere.py list", "does not exist"),
    ],
)
def test_a_typo_is_caught_before_work_starts(robench_cli, line, message):
    result = robench_cli(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not Path("calls.log").exists() and not Path("runs").exists()


def test_an_attacks_missing_checkpoint_needs_no_traceback(robench_cli):
    result = robench_cli(f"{TOY_RUN} -v sign -a advpc:autoencoder=no.pth")
    assert result.exit_code == 1
    assert "checkpoint no.pth does not exist" in result.stderr and '", line' not in result.stderr


def test_report_names_the_option_that_does_not_fit(robench_cli):
    assert "1 cell: 1 of 1 block to do" in robench_cli(f"{TOY_RUN} -v sign -a push").stderr
    assert "--ids picks the samples" in robench_cli("report runs/default --ids 1").stderr
    assert "leave --format out" in robench_cli("report runs/default --to a.md --format csv").stderr
    assert robench_cli("report runs/default --to a.tex --format latex").exit_code == 0


def test_list_and_describe_show_a_plugins_component(robench_cli):
    listed = robench_cli("--plugin toy.py list attacks").stdout.splitlines()
    assert ["noisy", "Move", "at", "random.", "toy.py"] in [line.split() for line in listed]
    assert "size=0.1 How far. (float)" in " ".join(
        robench_cli("--plugin toy.py describe noisy").stdout.split()
    )
    assert "Suites" in robench_cli("list").stdout
    assert "limit" in robench_cli("describe quick").stdout


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def robench_attacks(): return {}", "no function is marked"),
        ("@robench.hookimpl\ndef robench_attack(): return {}", "did you mean 'robench_attacks'"),
        ("@robench.hookimpl\ndef robench_attacks(): return [len]", "mapping from names"),
        ("@robench.hookimpl\ndef robench_attacks(): return {'pgd': len}", "each define the attack"),
        ("import missing_package", 'mine.py", line 2'),
    ],
)
def test_a_mistake_in_a_plugin_file_is_named(robench_cli, source, message):
    Path("mine.py").write_text(f"import robench\n{source}")
    result = robench_cli("--plugin mine.py run -a pgd")
    assert result.exit_code == 2 and message in result.stderr


def test_a_suite_file_holds_matrices_and_options_replace_its_choices(robench_cli):
    Path("suite.toml").write_bytes(
        b'\xef\xbb\xbfdataset = "blobs"\r\nvictims = "sign"\r\nattacks = ["push"]\r\nlimit = 4\r\n'
        b'[[matrix]]\r\nthreats = ["linf=0.1"]\r\n[[matrix]]\r\nattacks = ["random"]\r\n'
    )
    rows = json.loads(robench_cli("--plugin toy.py run suite.toml --limit 6 --format json").stdout)
    assert [(row["attack"], row["threat"], row["samples"]) for row in rows] == [
        ("push", "linf=0.1", 6),
        ("random", "l2=0.25", 6),
    ]
    Path("suite.toml").write_text('atacks = ["push"]')
    assert "unknown key 'atacks' (did you mean 'attacks'?)" in robench_cli("run suite.toml").stderr


@pytest.mark.parametrize(
    "line", ["--help", "run --help", "report runs/default", "export runs/default --to a.h5"]
)
def test_commands_that_need_no_tensors_do_not_import_torch(robench_cli, line):
    robench_cli(f"{TOY_RUN} -v sign -a push")
    process = in_new_process(line)
    assert process.returncode == 0
    assert " click\n" in process.stderr and " torch\n" not in process.stderr


@pytest.mark.slow
def test_a_killed_run_redoes_only_what_was_unfinished(robench_cli):
    line = f"{TOY_RUN} -v first -a noisy -f none -f srs --batch-size 2 --out"
    Path("die").touch()
    assert in_new_process(f"{line} killed").returncode == -signal.SIGKILL
    assert set(robench.load("killed").table().reason) == {"6 of 10 samples are done"}
    assert robench_cli(f"{line} killed").exit_code == 0
    calls = Path("calls.log").read_text().splitlines()
    assert len(calls) == 6 and len(set(calls)) == 5 and calls[3] == calls[4]
    robench_cli(f"{line} unbroken")
    pd.testing.assert_frame_equal(
        *(verdicts(robench.load(name)) for name in ("killed", "unbroken"))
    )


@pytest.mark.slow
def test_exported_clouds_get_the_recorded_verdicts_in_another_process(robench_cli):
    assert in_new_process("run -v pointnet -a pgd:steps=10 -t l2=0.3 --limit 12").returncode == 0
    robench_cli("export runs/default --to clouds.h5")
    recorded = robench.load("runs/default").samples()
    with h5py.File("clouds.h5") as file:
        assert file["id"].asstr()[:].tolist() == recorded.id.tolist()
        for name, column in (("data", "prediction"), ("clean", "clean_prediction")):
            again = robench.victim("pointnet")(torch.tensor(file[name][:])).argmax(1)
            assert again.tolist() == recorded[column].tolist()
    assert 0 < recorded.success.sum() < 12


def test_a_suite_sweeps_options_and_writes_its_reports(robench_cli):
    Path("suite.toml").write_text(
        'dataset = "blobs"\nvictims = "sign"\nattacks = "push:by=0.01|0.1"\nthreats = "linf=0.1"\n'
        '[[report]]\nto = "classes.csv"\nby_class = true\nattack = "push"\n'
        '[[report]]\nto = "curve.svg"\nagainst = "by"\n'
    )
    assert robench_cli("--plugin toy.py run suite.toml").exit_code == 0
    written = Path("runs/default/reports/classes.csv").read_text()
    assert written == robench_cli("report runs/default -a push --by-class --format csv").stdout
    assert "<svg" in Path("runs/default/reports/curve.svg").read_text()
    assert "classes.csv will not" in robench_cli("--plugin toy.py run suite.toml -a random").stderr
    Path("suite.toml").write_text(Path("suite.toml").read_text().replace('"by"', '"bye"'))
    mistyped = robench_cli("--plugin toy.py run suite.toml --out other")
    assert "did you mean 'by'" in mistyped.stderr and not Path("other").exists()


def test_a_plugin_adds_a_command_that_knows_the_other_plugin_files(robench_cli):
    Path("mine.py").write_text(
        "import click, robench\n"
        "@click.command()\n@click.argument('name')\n"
        "def count(name):\n 'Count samples.'\n click.echo(len(robench.dataset(name)))\n"
        "@robench.hookimpl\ndef robench_commands(): return {'count': count}"
    )
    assert robench_cli("--plugin toy.py --plugin mine.py count blobs").stdout == "10\n"
    assert "Count samples." in robench_cli("--plugin mine.py --help").stdout
    mistyped = robench_cli("--plugin mine.py count shaeps")
    assert mistyped.exit_code == 2 and "did you mean 'shapes'" in mistyped.stderr
    assert robench_cli("count blobs").exit_code == 2
