"""Suite files as people save them, and the shipped ones."""

import pytest

from robench import RobenchError, Threat, component, registry
from robench.suites import Choices, load_suite, suite_for

TEXT = "# Café\n\nvictims = ['pointnet']\nlimit = 4\n[[matrix]]\nattacks = 'pgd:steps=1|2'\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_usual_encoding_and_line_end_reads_alike(tmp_path, encoding, line_end):
    (path := tmp_path / "MINE.TOML").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    suite = load_suite(path)
    assert (suite.limit, suite.matrix[0].attacks) == (4, ["pgd:steps=1", "pgd:steps=2"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("\0\1\2", "not text"),
        (r'dataset = "data\test\bed"', "single quotes"),
        (r'dataset = "C:\Users\me"', "single quotes"),
        (r'dataset = "D:\data"', "single quotes"),
        (r'victims = ["dgcnn:weights=runs\best.pth"]', "single quotes"),
        ("[[matrix]]\natacks = []", r"'matrix.0.atacks' \(did you mean 'attacks'"),
        ("limit = 0", "limit=0"),
        ("[[report]]\nto = 'a.png'\nfigure = 'pie'", "report.0.figure='pie'"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(RobenchError, match=message):
        load_suite(path)


def test_a_mode_on_the_command_line_replaces_the_suites(tmp_path):
    (path := tmp_path / "mine.toml").write_text("adaptive = true")
    (matrix,) = suite_for(path, Choices(surrogates=["dgcnn"])).matrix
    assert (matrix.adaptive, matrix.surrogates) == (None, ["dgcnn"])


@pytest.mark.parametrize("name", registry.names("suites"))
def test_a_shipped_suite_names_what_exists(name):
    for matrix in suite_for(name, Choices()).matrix:
        for kind in ("victim", "attack", "defense"):
            for text in getattr(matrix, f"{kind}s"):
                assert component(kind, text).component.origin == "robench"
        assert all(str(Threat.parse(text)) == text for text in matrix.threats)
