"""Finding and downloading published datasets, and reading lists of classes and files."""
