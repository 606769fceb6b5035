import pytest
import torch


@pytest.fixture(autouse=True)
def two_threads():
    """The kernels divide their work among threads, and parallel test processes have only one."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)
