"""A full disk, a read-only folder, two writers and a flipped byte, as a user meets them."""

import errno
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

import robench
from robench.base.files import atomically
from robench.cli import main
from tests import toys

resource = pytest.importorskip("resource")

NOBODY = 65534


@contextmanager
def files_at_most(size):
    """Writing past the size fails as it does on a full disk: with an error that names no file."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def without_privileges():
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.fixture(scope="module")
def large():
    """Blocks that are larger than the manifest, and the results of an undisturbed run on them."""
    data = toys.blobs([0.05, -0.05, 0.4], [1, 0, 1], size=1024)
    return data, toys.run(dataset=data)


@pytest.mark.parametrize(("size", "file"), [(100, "manifest.json"), (20_000, ".h5")])
def test_a_full_disk_names_the_file_and_the_run_goes_on_later(large, tmp_path, size, file):
    data, undisturbed = large
    with files_at_most(size), pytest.raises(OSError) as raised:
        toys.run(dataset=data, out=tmp_path)
    assert raised.value.errno == errno.EFBIG and raised.value.filename.endswith(file)
    assert not list(tmp_path.rglob("*.partial"))
    assert toys.verdicts(toys.run(dataset=data, out=tmp_path)).equals(toys.verdicts(undisturbed))


@pytest.mark.parametrize(
    ("command", "name"), [("export", "a.npz"), ("export", "a.h5"), ("report", "a.json")]
)
def test_a_full_disk_costs_one_line_and_leaves_no_file(large, tmp_path, command, name):
    arguments = [command, str(large[1].folder), "--to", str(tmp_path / name)]
    with files_at_most(100):
        result = CliRunner().invoke(main, arguments)
    assert result.stderr == f"Error: {tmp_path / name}: {os.strerror(errno.EFBIG)}\n"
    assert not list(tmp_path.iterdir())


def test_a_read_only_folder_is_named():
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o555)
        with (
            without_privileges(),
            pytest.raises(PermissionError) as raised,
            atomically(folder / "table.csv") as partial,
        ):
            partial.write_text("rows")
    assert raised.value.filename == str(folder / "table.csv")


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    path = tmp_path / "table.csv"
    with atomically(path) as slow:
        slow.write_text("slow")
        with atomically(path) as quick:
            quick.write_text("quick")
    assert path.read_text() == "slow"


def test_a_second_run_into_a_busy_folder_is_refused_and_spoils_nothing(tmp_path):
    def starts_another(model, batch, threat):
        with pytest.raises(robench.RobenchError, match="another run is working"):
            toys.run(out=tmp_path, seed=1)
        return toys.push(model, batch, threat)

    toys.run(attacks=[starts_another], out=tmp_path)
    table = robench.load(tmp_path).table()
    assert table[["status", "success_rate"]].values.tolist() == [["ok", 0.5]]


def test_a_flipped_byte_in_stored_clouds_names_the_block(large, tmp_path):
    data = large[0]
    results = toys.run(dataset=data, out=tmp_path)
    (block,) = (tmp_path / "blocks" / data.fingerprint).iterdir()
    content = bytearray(block.read_bytes())
    content[content.index(data.points[0, 0, 0].tobytes())] ^= 1
    block.write_bytes(content)
    with pytest.raises(robench.RobenchError, match=f"{block.name} is damaged; delete it"):
        results.export(tmp_path / "clouds.npz")
