"""Clouds as users bring them get the score that is worked out by hand, or are refused."""

import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from click.testing import CliRunner

import robench
from robench.cli import main
from tests import toys

FLIPPED = {"2", "3", "4", "5"}
ORDER = [7, 2, 9, 4, 0, 5, 1, 8, 3, 6]


def successes(results):
    samples = results.samples()
    assert set(samples.violation) == {""}
    return set(samples.id[samples.success])


def y_up(clouds):
    x, y, z = np.moveaxis(clouds, -1, 0)
    return np.stack([x, z, -y], -1)


def normalised(clouds):
    centred = clouds - clouds.mean(1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=2).max(1)[:, None, None]


@pytest.fixture(scope="module")
def other(data):
    """The same ten shapes, sampled anew."""
    return toys.blobs(data.points[..., 0].mean(1), data.labels, size=64, seed=1)


@pytest.mark.parametrize("name", ["out.h5", "out.npz", "out"])
def test_an_export_gets_the_verdicts_of_its_run(judge, data, name):
    @robench.about(changes="drops")
    def drop(model, batch, threat):
        return [
            cloud[cloud[:, 0] > -0.05 * int(name)]
            for cloud, name in zip(batch.points, batch.ids, strict=True)
        ]

    threat = "linf=0.1,dropped=64"
    run = toys.run(dataset=data, attacks=[toys.push, drop], threats=[threat], ids=list("02478"))
    run.export(name)
    judged = judge(name, threats=threat, **{"dataset": None} if "." in name else {})
    expected = toys.verdicts(run).assign(attack=lambda rows: "out/" + rows.attack)
    columns = ["attack", "id", "prediction", "success", "l2", "chamfer", "moved"]
    assert toys.verdicts(judged)[columns].equals(expected[columns])


@pytest.mark.parametrize(
    "saved",
    [
        lambda clouds: clouds[ORDER].astype(np.float64),
        lambda clouds: y_up(clouds).swapaxes(1, 2),
        lambda clouds: clouds[..., [0, 2, 1]].reshape(5, 2, -1, 3),
    ],
    ids=["another order", "y up, channels first", "y and z swapped, in batches"],
)
def test_a_plain_array_is_understood(judge, pushed, saved):
    np.save("adv.npy", saved(pushed))
    assert successes(judge("adv.npy")) == FLIPPED


def test_if_defenses_layout_with_a_subset_from_the_command_line(data, pushed, tmp_path, caplog):
    rows, plugin, out = ORDER[:4], tmp_path / "toy.py", tmp_path / "run"
    np.savez(
        tmp_path / "pgd.npz",
        test_pc=np.concatenate([y_up(pushed), np.ones_like(pushed)], 2)[rows],
        test_label=data.labels[rows].astype(np.uint8),
        target_label=1 - data.labels[rows],
    )
    plugin.write_text(
        "import robench\nfrom tests import toys\n"
        "@robench.hookimpl\ndef robench_victims(): return {'sign': lambda: toys.SignOfX()}\n"
        "@robench.hookimpl\ndef robench_datasets(): return {'blobs': lambda: toys.blobs("
        f"{data.points[..., 0].mean(1).tolist()}, {data.labels.tolist()}, size=64)}}"
    )
    line = f"--plugin {plugin} judge {tmp_path / 'pgd.npz'} -d blobs -v sign --out {out}"
    result = CliRunner().invoke(main, f"{line} -t linf=0.1 -t linf=0.05 --format json".split())
    rows = [(r["attack"], r["success_rate"], r["violations"]) for r in json.loads(result.stdout)]
    assert rows == [("pgd", 0.5, 0), ("pgd", None, 4)]
    assert "targets are not used" in caplog.text and "read as (x, -z, y)" in caplog.text
    assert len(robench.load(out).table()) == 2


def test_it_stands_in_one_table_with_a_run_of_the_same_limit(judge, data, pushed):
    toys.run(dataset=data, limit=4, out="run")
    judge(torch.from_numpy(pushed[ORDER]), limit=4, out="run", name="theirs")
    table = robench.load("run").table()
    assert table.attack.tolist() == ["push", "theirs"]
    assert str(robench.load("run")).count("linf=0.1") == 1


def test_other_clouds_under_one_name_are_judged_again(judge, data, pushed):
    assert successes(judge(pushed, out="run")) == FLIPPED
    assert successes(judge(data.points, out="run")) == set()


def test_dropped_and_added_points_are_told_in_any_order_and_after_rounding(judge, data):
    extra = np.full((3, 3), 0.7, np.float32)
    clouds = [np.concatenate([extra, cloud[:4:-1]]).round(6) for cloud in y_up(data.points)[ORDER]]
    rows = judge(clouds, threats=["added=3,dropped=5", "added=3,dropped=4"]).table()
    assert rows.violations.tolist() == [0, 10]


def test_shuffled_points_of_which_a_few_moved_are_put_back_in_order(judge, data):
    clouds = data.points.copy()
    clouds[:, :4, 2] += 0.01
    samples = judge(clouds[:, ::-1], threats="moved=4").samples()
    np.testing.assert_allclose(samples.l2, 0.02, rtol=1e-4)


@pytest.mark.slow
def test_a_compact_shape_is_found_under_noise_as_large_as_itself(judge):
    random = np.random.default_rng(0)
    clean = random.normal(size=(3, 256, 3)) * np.array([0.3, 0.3, 0.06])[:, None, None]
    clouds = clean + 0.1 * random.choice([-1, 1], clean.shape)
    data = robench.Dataset("spots", clean, [0, 0, 0])
    samples = judge(clouds[::-1], dataset=data, threats="unbounded", trust_order=True).samples()
    np.testing.assert_allclose(samples.linf, 0.1, rtol=1e-5)


def test_a_cloud_that_is_not_finite_is_a_violation(judge, pushed):
    pushed[2], pushed[3, 5] = np.nan, np.inf
    samples = judge(pushed).samples()
    assert set(samples.id[samples.violation == "not finite"]) == {"2", "3"}


def test_another_sampling_is_refused_until_its_clean_file_is_given(judge, data, other, pushed):
    np.save("adv.npy", y_up(other.points + pushed - data.points)[ORDER])
    np.savez("clean.npz", test_pc=y_up(other.points), test_label=other.labels)
    with pytest.raises(robench.RobenchError, match=r"adv.npy: 10 of 10 clouds .* --clean FILE"):
        judge("adv.npy")
    with pytest.raises(robench.RobenchError, match=r"clean\.npz: it does not say which axis is up"):
        judge("adv.npy", clean="clean.npz")
    results = judge("adv.npy", clean="clean.npz", up="y")
    assert successes(results) == FLIPPED
    assert set(results.samples()["class"]) == {"left", "right"}
    results.export("judged.npz")
    exported = np.load("judged.npz")
    assert np.array_equal(exported["clean"], other.points[exported["id"].astype(int)])


def test_clean_clouds_take_labels_from_their_own_file(judge, other, caplog):
    np.save("labels.npy", 1 - other.labels)
    results = judge(other.points, clean=other.points, labels="labels.npy", up="z", dataset=None)
    assert results.table().clean_accuracy.tolist() == [0.2]
    assert "most clean clouds are misclassified" in caplog.text


def test_resampled_clouds_are_judged_on_trust_only(judge, data, other, pushed, caplog):
    resampled = other.points + pushed - data.points
    results = judge(resampled, trust_order=True, up="z", threats="unbounded")
    assert successes(results) == FLIPPED
    assert "paired by id or position" in caplog.text


def test_a_loader_that_cuts_and_normalises_again_is_noticed(judge, data):
    clouds = normalised(data.points[:, :48]) + np.float32([0, 0, 0.01])
    with pytest.raises(robench.RobenchError, match="--points 48"):
        judge(clouds)
    with pytest.raises(robench.RobenchError, match="give --normalise if so"):
        judge(clouds, points=48)
    samples = judge(clouds, points=48, normalise=True).samples()
    np.testing.assert_allclose(samples.linf, 0.01, rtol=1e-3)


def test_slight_normalising_is_noticed_under_a_larger_perturbation(judge):
    random = np.random.default_rng(0)
    clean = normalised(random.normal(size=(20, 256, 3))) * 0.99
    data = robench.Dataset("spheres", clean, np.zeros(20))
    noise = random.normal(0, 0.01, clean.shape)
    with pytest.raises(robench.RobenchError, match="give --normalise if so"):
        judge(normalised(clean) + noise, dataset=data)
    assert judge(clean + noise, dataset=data, limit=2).table().violations[0] == 0


def test_labels_are_compared_by_name_where_both_have_names(judge, data, pushed):
    with h5py.File("adv.h5", "w") as file:
        file["data"], file["label"] = pushed, 1 - data.labels
    with pytest.raises(robench.RobenchError, match="10 of 10 labels disagree with blobs: cloud 0"):
        judge("adv.h5")
    with h5py.File("adv.h5", "a") as file:
        file.attrs["classes"] = ["right", "left"]
    assert successes(judge("adv.h5")) == FLIPPED


def test_an_export_is_not_judged_against_other_clean_clouds(judge, data, other):
    toys.run(dataset=data, limit=2).export("out.h5")
    for dataset in (other, replace(data, points=data.points * 1.01)):
        with pytest.raises(robench.RobenchError, match="its clean cloud 0 is not in blobs"):
            judge("out.h5", dataset=dataset)


def test_queries_cannot_be_vouched_for(judge, pushed):
    assert judge(pushed, threats="linf=0.1,queries=10").table().status[0] == "not applicable"


@pytest.mark.parametrize(
    ("change", "choices", "message"),
    [
        (lambda x: x[[0, 1, 1]], {}, "clouds 1 and 2 were both made from the sample '1'"),
        (lambda x: x[:, ::-1], {}, "match no clean cloud"),
        (lambda x: np.concatenate([x[:0:-1], x[:1, ::-1]]), {"trust_order": True}, "needs the"),
        (lambda x: x * 1000, {}, r"1e\+03 times the size"),
        (y_up, {"up": "z"}, "check --up"),
        (lambda x: x[:, ::-1], {"trust_order": True}, "give --up"),
        (lambda x: x[:2], {"ids": ["5"]}, "no cloud of the sample '5'"),
        (np.copy, {"dataset": None}, "-d DATASET or --clean FILE"),
        (np.copy, {"clean": np.ones((3, 64, 3)), "up": "z"}, "it has no labels"),
        (np.copy, {"clean": np.ones((1, 64, 3)), "labels": [0], "up": "z"}, "radius 1.73"),
        (np.copy, {"points": 65}, "the clouds of blobs have 64"),
    ],
)
def test_what_cannot_be_paired_is_refused(judge, pushed, change, choices, message):
    with pytest.raises(robench.RobenchError, match=message):
        judge(change(pushed), out="run", **choices)
    assert not Path("run").exists()


def test_an_export_is_judged_under_its_own_threat_seed_and_targets(data, tmp_path):
    made = toys.run(dataset=data, attacks=["fgm"], threats=["linf=0.1,targeted"], seed=3)
    made.export(file := tmp_path / "clouds.npz")
    judged = robench.judge(file, victims=[toys.SignOfX()], progress=False)
    assert judged.table()[["threat", "seed"]].values.tolist() == [["linf=0.1,targeted", 3]]
    assert successes(judged) == successes(made) == FLIPPED
    other = robench.judge(file, victims=[toys.SignOfX()], seed=4, progress=False)
    assert "with this seed" in other.table().reason[0]


def test_each_attack_of_an_export_is_judged_under_its_own_threat(tmp_path):
    toys.run(attacks=["fgm"], threats=["linf=0.01", "linf=0.1"]).export(tmp_path / "two.h5")
    results = robench.judge(tmp_path / "two.h5", victims=[toys.SignOfX()], progress=False)
    judged = results.table().query("status == 'ok'")
    assert judged[["threat", "success_rate"]].values.tolist() == [
        ["linf=0.01", 0],
        ["linf=0.1", 0.5],
    ]
    assert results.failures == []
