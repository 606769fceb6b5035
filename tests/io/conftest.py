from tests.datasets.conftest import clouds, own_folders, put

__all__ = ["clouds", "own_folders", "put"]
