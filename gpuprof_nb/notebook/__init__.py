"""The magics. Only this package imports IPython."""
