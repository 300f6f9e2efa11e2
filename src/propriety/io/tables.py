"""The table reader's public names. It lives in ``data``, below everything that reads a table."""

from propriety.data.read.tables import read_table, scan_tables, table_files
from propriety.data.table import Table

__all__ = ["Table", "read_table", "scan_tables", "table_files"]
