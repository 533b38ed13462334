"""The control panel. Only this package imports ipywidgets."""
