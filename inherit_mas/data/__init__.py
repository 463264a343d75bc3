"""Reading the files that users bring, and fetching the public ones."""

from inherit_mas.data.download import Download, data_folder
from inherit_mas.data.files import read_json, read_lines, read_text, read_toml
from inherit_mas.data.records import Record, read_records
from inherit_mas.data.table import read_table

__all__ = [
    "Download",
    "Record",
    "data_folder",
    "read_json",
    "read_lines",
    "read_records",
    "read_table",
    "read_text",
    "read_toml",
]
