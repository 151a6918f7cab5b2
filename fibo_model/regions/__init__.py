"""Drawing part of a picture: finding a region or an object, Redraw, boxes and windows."""
