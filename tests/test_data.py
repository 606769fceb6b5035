import numpy as np
import pytest

from robench import Dataset, RobenchError

LABELS = np.repeat([0, 1, 2, 3], [100, 50, 30, 20])
IDS = [f"shape_{row}" for row in range(200)]


def dataset(**changes):
    return Dataset(
        **{"name": "d", "points": np.ones((200, 2, 3)), "labels": LABELS, "ids": IDS} | changes
    )


def test_every_limit_is_in_proportion_and_a_prefix_of_the_next():
    order = dataset().select()
    assert sorted(order) == list(range(200))
    for limit in range(1, 201):
        rows = dataset().select(limit)
        assert rows.tolist() == order[:limit].tolist()
        quota = limit * np.array([100, 50, 30, 20]) / 200
        assert np.abs(np.bincount(LABELS[rows], minlength=4) - quota).max() < 1


def test_the_sample_does_not_depend_on_the_order_of_the_file():
    backwards = dataset(labels=LABELS[::-1], ids=IDS[::-1])
    assert [backwards.ids[row] for row in backwards.select(30)] == [
        IDS[row] for row in dataset().select(30)
    ]


def test_an_unknown_id_gets_a_suggestion():
    with pytest.raises(RobenchError, match="did you mean 'shape_17'"):
        dataset().select(ids=["shap_17"])


def test_classes_are_matched_as_people_write_them():
    data = dataset(classes=["Night Stand", "tv-stand", "FlowerPot", "cup"])
    labels = data.labels_for(["Cup", "flower_pot", "night_stand", "cup", "TV_Stand"])
    assert labels.tolist() == np.array([2, 4, 1, 3])[LABELS].tolist()
    with pytest.raises(RobenchError, match="may be the victim's 'Cup' or 'CUP'"):
        data.labels_for(["Cup", "flower_pot", "night_stand", "CUP", "TV_Stand"])
    with pytest.raises(RobenchError, match=r"no class 'cup' \(did you mean 'cups'"):
        data.labels_for(["cups", "flower_pot", "night_stand", "TV_Stand"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": np.ones((200, 3, 2))}, r"not \[samples, N, 3\]"),
        ({"points": np.full((200, 2, 3), np.nan)}, "shape_0 has NaN"),
        ({"labels": LABELS[1:]}, "199 labels"),
        ({"labels": LABELS / 2}, "whole numbers"),
        ({"labels": LABELS - 1}, "negative"),
        ({"classes": "abc"}, "only 3 classes"),
        ({"classes": "abca"}, "two classes are called 'a'"),
        ({"ids": ["a"] * 200}, "unique"),
        ({"normals": np.ones((200, 5, 3))}, "normals have shape"),
    ],
)
def test_bad_data_is_refused(change, message):
    with pytest.raises(RobenchError, match=message):
        dataset(**change)
