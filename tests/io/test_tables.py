"""Point tables and class lists as people save them."""

import zipfile
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from robench import RobenchError
from robench.io import read_shape
from robench_datasets.sources.lists import class_names

POINTS = np.random.default_rng(0).normal(size=(5, 3)).round(4)
FRAME = pd.DataFrame(POINTS, columns=list("xyz"))
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def read_table(data):
    with zipfile.ZipFile(BytesIO(), "w") as archive:
        archive.filename = "a.zip"
        archive.writestr("a.txt", data)
        return read_shape(zipfile.Path(archive, "a.txt"))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    points=arrays("f8", (4, 3), elements=st.floats(-1e7, 1e7), fill=st.nothing()),
    marks=st.sampled_from([" .", "  .", "\t.", ",.", ", .", ";.", "|.", " ,", "\t,", ";,"]),
    top=st.sampled_from(["", "4", "Höhe, scan 7", "# a 1 2 3", "X{0}Y{0}Z", "//x{0}y{0}z"]),
    extra=st.sampled_from(["", "{0}7", "{0}255{0}0{0}0", "{0}wall", "{0}"]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n# note\n"]),
    encoding=st.sampled_from(ENCODINGS),
)
@pytest.mark.slow
def test_any_way_of_writing_gives_the_same_points(points, marks, top, extra, end, encoding):
    separator, mark = marks[:-1], marks[-1]
    rows = [separator.join(f"{v:.17e}".replace(".", mark) for v in row) + extra for row in points]
    text = end.join([top, *rows]).format(separator)
    np.testing.assert_array_equal(read_table(text.encode(encoding)).points, points)


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(),
        FRAME.to_csv(header=False),
        FRAME.to_csv(sep="\t"),
        FRAME.to_csv(index=False, decimal=","),
        FRAME.to_csv(index_label=False, quoting=2),
        FRAME[list("zxy")].assign(note="a, b").to_csv(index=False),
        FRAME.assign(t=0.5)[list("txyz")].to_csv(
            index=False, header=["t", "X (mm)", "Y [mm]", "z_mm"]
        ),
        FRAME.to_string(),
        pd.DataFrame(POINTS).to_csv(),
        pd.DataFrame(POINTS).to_csv(index=False),
    ],
)
def test_tables_that_pandas_writes(text):
    np.testing.assert_array_equal(read_table(text.encode()).points, POINTS)


def test_thousands_beside_decimals():
    assert read_table(b"1.234,5;2,5;3\n").points.tolist() == [[1234.5, 2.5, 3]]
    assert read_table(b"1,234.5;2.5;3\n").points.tolist() == [[1234.5, 2.5, 3]]


def test_normals_are_told_from_colours():
    assert read_table(b"1 2 3 0 0.6 0.8\n").normals.tolist() == [[0, 0.6, 0.8]]
    assert read_table(b"1 2 3 0.5 0.6 0.8\n").normals is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,5,2,25,-3,5\n0,5,1,5,2,75\n", "separate columns or mark decimals"),
        ("1,234;987;2,500\n", "decimals or thousands"),
        ("1,5;2.5;3\n", "mixes decimal commas"),
        ("lon,lat,alt\n8.1,47.2,400\n", "project them"),
        ("3\n1 2 3\n4 5 6\n", "count on top is 3"),
        ("1 2 3\n4 5 6\n7 8", "line 3, '7 8', is not a point of 3 columns; the file may be cut"),
        ("x,y,z\n,2,3\n4,5,6\n7,8,9\n", "line 2"),
        ("n/a 2.5 3\n4 5 6\n7 8 9\n", "line 1"),
        ("1,2,3\n#DIV/0!,5,6\n7,8,9\n", "line 2"),
        ("1 2 3\n4 5 1.#QNAN\n7 8 9\n", "line 2"),
        ("1 x 3\n4 5 6\n7 8 9\n", "line 1"),
        ("1 2 3\n\n4 ? 6\n7 8 9\n", "line 3"),
        ("1 2 3 4\n1 2 3\n1 2 3 4\n", "line 2"),
        ("1 2\n3 4\n", "no line has three numbers"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_refused(text, cause):
    with pytest.raises(RobenchError, match=cause):
        read_table(text.encode())


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "text",
    [
        "cup\r\nflower pot\r\nétagère",
        "# mine\n3\ncup\nflower pot\nétagère\n",
        'cup, "flower pot", étagère\n',
        "id;name\n2;étagère\n0;cup\n1;flower pot\n",
        "class\n1. cup\n2. flower pot\n3. étagère\n",
        "My classes\n\nnr,kind,note\n0.0,cup,a\n1.0,flower pot,b\n2.0,étagère,c\n",
        "flower pot 1\ncup 0\nétagère 2\n",
        "cup\t0379\nflower pot\t0399\nétagère\t0287\n",
    ],
)
def test_class_lists(put, text, encoding):
    assert class_names(put("a.txt", text.encode(encoding))) == ("cup", "flower pot", "étagère")


@pytest.mark.parametrize(
    "names", [("type 1", "type 2"), ("1", "0"), ("椅子", "стол"), ("a, b", "c")]
)
def test_names_that_only_look_like_something_else(put, names):
    assert class_names(put("a.txt", "\n".join(names))) == names
