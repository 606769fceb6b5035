"""Building blocks on torch: ragged clouds, random draws, devices and frozen networks."""
