"""The name by which `search` knows an axis map."""

from robench.base.frames import AxisMap

Turn = AxisMap
