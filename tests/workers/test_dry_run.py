import json
import time

import pytest
from click.testing import CliRunner

from robench.cli import main
from robench.workers import estimation
from tests.toys import SignOfX, blobs, push, run


class Clock:
    """Time passes only as the components say."""

    now = 0.0

    def __call__(self):
        return self.now

    def __deepcopy__(self, memo):
        return self


@pytest.fixture
def costly(monkeypatch):
    """An attack of 0.3 s a sample, a defense of 0.05 s a cloud, and a clock that only they move."""
    monkeypatch.setattr(time, "perf_counter", Clock())

    def attack(model, batch, threat):
        time.perf_counter.now += 0.3 * len(batch.ids)
        return push(model, batch, threat)

    def defense(points):
        time.perf_counter.now += 0.05 * len(points)
        return points

    data = blobs([0.05] * 24, [1] * 24)
    return {"dataset": data, "attacks": [attack], "defenses": [defense, "none"], "workers": 1}


def test_the_estimate_is_the_time_of_the_work_that_is_left(costly, tmp_path):
    matrix = costly | {"threats": ["linf=0.1", "linf=0.2"], "out": tmp_path / "run"}
    # Two attacks; the defense sees the clouds of each, and the clean ones once.
    for_one_sample = 2 * 0.3 + 3 * 0.05
    assert run(**matrix, dry_run=True).seconds == pytest.approx(24 * for_one_sample)
    assert run(**matrix, dry_run=True, shard="2/4", batch_size=3).table().samples.sum() == 24
    assert not list(tmp_path.iterdir())

    run(**matrix, limit=10)
    files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    forecast = run(**matrix, dry_run=True)
    assert forecast.seconds == pytest.approx(14 * for_one_sample)
    assert forecast.table()[["samples", "stored"]].values.tolist() == [[24, 10]] * 4
    assert "40 of 96 verdicts are stored" in repr(forecast)
    done = run(**matrix, limit=10, dry_run=True)
    assert done.seconds == 0 and set(done.table().status) == {"stored"}
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == files


def test_a_trial_that_does_not_end_gives_a_lower_bound(costly):
    def endless(model, batch, threat):
        while True:
            time.perf_counter.now += 1
            model(batch.points)

    forecast = run(**costly | {"attacks": [endless], "victims": [SignOfX()]}, dry_run=True)
    assert forecast.seconds == 24 * (estimation._LONGEST_TRIAL + 1)
    assert "at least 0:12:24" in forecast.render("md")


def test_the_command_shows_holes_and_makes_no_folder(matrix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = f"--plugin {matrix['plugins'][0]} run -v pointnet -a broken -a random -a pgd"
    line += " -t dropped=5 --limit 2 --dry-run --format json"
    result = CliRunner().invoke(main, line.split())
    statuses = {row["attack"]: row["status"] for row in json.loads(result.stdout)}
    assert (statuses["broken"], statuses["pgd"]) == ("failed", "not applicable")
    assert result.exit_code == 1 and not (tmp_path / "runs").exists()
