"""How the files of a dataset are arranged: which are its samples, and of what class."""
