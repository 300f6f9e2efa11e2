"""From a user's data to checked rows: tables, labels, screening, graphs and formulas."""
