"""The Python API. Import its names from `inherit_mas`."""
