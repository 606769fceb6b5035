"""From stored files to a named dataset in the benchmark's frame."""
