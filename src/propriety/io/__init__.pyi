from .tables import Table as Table
from .tables import read_table as read_table
from .tables import scan_tables as scan_tables
from .results import result_format as result_format
from .results import to_json as to_json
from .results import write_result as write_result
from .rule_names import read_rule as read_rule
from .tables import table_files as table_files
