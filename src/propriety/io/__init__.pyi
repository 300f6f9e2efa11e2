from .tables import Table as Table
from .tables import read_table as read_table
from .tables import scan_tables as scan_tables
