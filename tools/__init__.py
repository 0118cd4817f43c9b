"""For development: starting QGIS, the demo, the zip and the reference. Not part of the plugin."""
