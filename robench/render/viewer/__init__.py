"""The cloud viewer. A `Scene` says what to show, and `scene_as_page` makes it interactive.

`robench.render.viewer.picture.draw_scene` draws it with matplotlib, which this module never loads.
"""

from robench.render.viewer.page import scene_as_html, scene_as_page
from robench.render.viewer.scene import Marker, Panel, PanelRow, Scene

__all__ = ["Marker", "Panel", "PanelRow", "Scene", "scene_as_html", "scene_as_page"]
