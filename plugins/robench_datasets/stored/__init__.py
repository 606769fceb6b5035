"""Reading labelled clouds from HDF5 files."""
