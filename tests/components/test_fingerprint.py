import copy
import subprocess
import sys

import pytest
import torch

import robench
from robench.components.fingerprint import Reach, fingerprint


def defined(source, file="nowhere/main.py"):
    namespace = {"__name__": "__main__"}
    exec(compile(source, file, "exec"), namespace)
    return Reach((namespace["f"],), maker=namespace["f"]).fingerprint


@pytest.mark.parametrize(
    "template",
    [
        "def f(): return {}",
        "def f(*, x={}): return x",
        "X = {}\ndef f(): return X",
        "X = dict(a=[{}])\ndef f(): return [X for _ in 'a']",
        "def g(): return {}\ndef f(): return g()",
        "def make(x): return lambda: x\nf = make({})",
        "import functools\n@functools.cache\ndef g(): return {}\ndef f(): return g()",
        "import functools\nf = functools.partial(lambda x: x, {})",
        "import torch\n@torch.no_grad()\ndef f(): return {}",
        "import torch\nX = torch.tensor({})\ndef f(): return X",
        "import numpy\nX = numpy.array({})\ndef f(): return X",
        "import argparse\nX = argparse.Namespace(a={})\ndef f(): return X.a",
        "class A:\n def __call__(s): return s.g()\n def g(s): return {}\nf = A()",
        "class A:\n @staticmethod\n def g(): return {}\ndef f(): return A.g()",
        "class A:\n @classmethod\n def g(c): return {}\ndef f(): return A.g()",
        "class A:\n @property\n def g(s): return {}\ndef f(): return A().g",
        "class A:\n def __init__(s): s.x = 0\nf = A()\nf.x = {}",
        "import dataclasses as d\n@d.dataclass\nclass A:\n x: int = {}\ndef f(): return A()",
        "import enum\nclass A(enum.Enum):\n x = {}\ndef f(): return A.x",
        "import scipy.spatial as s\nX = s.cKDTree([[{}]])\ndef f(): return X",
        "import logging\nX = logging.getLogger('{}')\ndef f(): return X",
        "def g(): return {}\ndef f(name): return globals()[name]()",
        "def f(): return f.x\nf.x = {}",
        "import typing\nclass A(typing.NamedTuple):\n def g(s): return {}\nX = A()\ndef f(): X.g()",
        "import enum\nclass A(enum.Enum):\n x = 0\n def g(s): return {}\nX = A.x\ndef f(): X.g()",
        "class A(dict): pass\nX = A()\nX.a = {}\ndef f(): return X.a",
        "class A(dict): pass\nX = A(a={})\nX.__dict__ = X\ndef f(): return X.a",
        "X = [{}]\ndef f():\n X.append(0)\n return X[0]",
        "class A:\n def g(s): return {}\nclass B(A):\n def g(s): return super().g()\nf = B()",
        "import robench\nX = robench.Threat(l2={})\ndef f(): return X",
        "import torch\nf = torch.nn.LeakyReLU({})",
        "import torch\nf = torch.nn.Identity()\nf.register_forward_hook(lambda *a: {})",
    ],
)
def test_a_change_that_the_code_can_reach_changes_the_hash(template):
    assert defined(template.format(1)) == defined(template.format(1))
    assert defined(template.format(1)) != defined(template.format(2))


def test_comments_and_unrelated_code_change_nothing():
    assert defined("def f(): return 1") == defined("X = 2\n# Why.\ndef f():\n    return 1")


def test_a_docstring_and_a_log_change_nothing():
    template = "LOG = [{0}]\ndef f():\n 'Version {0}.'\n LOG.append(0)"
    assert defined(template.format(1)) == defined(template.format(2))


def test_using_a_built_in_victim_does_not_change_its_hash():
    network = robench.victim("pointnet")
    before = fingerprint(network)
    network(torch.ones(1, 9, 3))
    assert fingerprint(network) == before


def test_a_network_is_its_weights():
    network = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    twin = copy.deepcopy(network)
    assert fingerprint(network) == fingerprint(twin)
    twin[1].running_mean[2] += 1e-6
    assert fingerprint(network) != fingerprint(twin)


@pytest.mark.parametrize(
    "source",
    [
        "import helper\ndef f(): return helper.g()",
        "import helper\ndef h(m): return m.g()\ndef f(): return h(helper)",
        "import helper\ndef f(name): return getattr(helper, name)()",
        "import importlib\ndef f(name): return importlib.import_module(name).g()",
        "from helper import g\ndef f(): return g()",
        "def f():\n from helper import g\n return g()",
    ],
)
def test_the_users_other_files_count(tmp_path, monkeypatch, source):
    monkeypatch.syspath_prepend(tmp_path)
    hashes = set()
    for value in ("1", "22"):
        (tmp_path / "helper.py").write_text(f"def g(): return {value}")
        hashes.add(defined(source, tmp_path / "main.py"))
        sys.modules.pop("helper", None)
    assert len(hashes) == 2


@pytest.mark.slow
def test_every_built_in_has_the_same_hash_in_another_process():
    script = """
import robench
from robench.components.catalog import Catalog, Plugins
from robench.components.fingerprint import fingerprint
catalog = Catalog(Plugins())
for kind in ("attack", "defense", "metric", "victim"):
    print([each.configure({}).fingerprint for each in catalog.all(kind)])
print(fingerprint(robench.victim("pointnet2")))
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first == second
