"""Packaged benchmark experiments. The library does not depend on them."""
