"""A run folder on disk: `manifest.json`, and the results in HDF5 files. No torch is imported.

A cell is one combination of victim, defense, attack, threat, mode and seed. A key is a hash of
everything that determines a set of results. A block is one file, which holds the results of some
samples under one key.
"""
