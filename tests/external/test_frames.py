"""Clouds in the papers' frame are un-mirrored, and other y-up clouds are rotated."""

from dataclasses import replace

import numpy as np
import pytest

import robench


def exchanged(clouds):
    return clouds[..., [0, 2, 1]]


def clean_clouds(results):
    results.export("judged.npz")
    exported = np.load("judged.npz")
    return exported["clean"][exported["id"].astype(int).argsort()]


def test_against_a_dataset_the_points_show_the_handedness(judge, pushed):
    samples = judge(exchanged(pushed), up="y").samples()
    assert set(samples.id[samples.success]) == {"2", "3", "4", "5"}
    with pytest.raises(robench.RobenchError, match="check --up and --mirrored"):
        judge(exchanged(pushed), up="y", mirrored=False)


def test_on_trust_clouds_have_the_frame_of_their_datasets_files(judge, data):
    papers = replace(data, source_up="y", source_mirrored=True)
    shuffled = exchanged(data.points)[:, ::-1] + np.float32(0.001)
    results = judge(shuffled, dataset=papers, up="y", trust_order=True, threats="hausdorff=0.002")
    assert set(results.samples().violation) == {""}


@pytest.mark.parametrize("options", [{}, {"up": "y"}])
def test_if_defenses_clean_file_is_in_the_papers_frame(judge, data, pushed, options):
    np.savez("clean.npz", test_pc=exchanged(data.points), test_label=data.labels)
    results = judge(exchanged(pushed), clean="clean.npz", dataset=None, **options)
    np.testing.assert_array_equal(clean_clouds(results), data.points)


def test_clean_clouds_of_unknown_handedness_are_refused(judge, data, pushed):
    choices = {"clean": exchanged(data.points), "labels": data.labels, "dataset": None, "up": "y"}
    with pytest.raises(robench.RobenchError, match="give --mirrored if"):
        judge(exchanged(pushed), **choices)
    results = judge(exchanged(pushed), mirrored=True, **choices)
    np.testing.assert_array_equal(clean_clouds(results), data.points)
