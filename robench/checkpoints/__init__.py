"""Weights: the checkpoints that ship with robench, and users' safetensors and torch files.

Loading never runs code. A safetensors file may carry a card, as JSON under the metadata key
`robench`.
"""

from robench.base.frames import Axis, Frame
from robench.checkpoints.checkpoint import Checkpoint, frame_of, name_classes
from robench.checkpoints.files import FORMAT, load, save, shipped
from robench.checkpoints.frame_inference import infer_frame

__all__ = [
    "FORMAT",
    "Axis",
    "Checkpoint",
    "Frame",
    "frame_of",
    "infer_frame",
    "load",
    "name_classes",
    "save",
    "shipped",
]
