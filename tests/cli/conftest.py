import pytest
from click.testing import CliRunner

from robench.cli import main

TOYS = """
import os, signal, time
import robench
from tests import toys

print("a plugin that talks")

def noisy(model, batch, threat, *, size: float = 0.1):
    '''Move at random.

    Args:
        size: How far.
    '''
    with open("calls.log", "a") as log:
        print(*batch.ids, file=log)
    if "1" in batch.ids and os.path.exists("die"):
        os.remove("die")
        # The process that the user started. This one has to notice, and end too.
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)
    return batch.points + size * model(batch.points).sign()[:, :1, None] * batch.draws.uniform(1, 3)

def broken(model, batch, threat):
    raise ValueError("out of luck")

@robench.hookimpl
def robench_attacks():
    return {"push": toys.push, "noisy": noisy, "broken": broken}

@robench.hookimpl
def robench_victims():
    return {"sign": lambda: toys.SignOfX(), "first": lambda: toys.FirstPoints()}

@robench.hookimpl
def robench_datasets():
    return {"blobs": toys.ten_blobs}
"""


@pytest.fixture
def robench_cli(tmp_path, monkeypatch, request):
    """Calls the command line in an empty folder that holds the plugin `toy.py`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    (tmp_path / "toy.py").write_text(TOYS)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)
