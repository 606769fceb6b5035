"""Objects built from simple solids, and the sampling of their surfaces."""
