"""The native collector and its Python bindings. Only `record` imports them."""
