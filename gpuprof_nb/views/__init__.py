"""Reports, one view a file. Only this package imports Bokeh."""
