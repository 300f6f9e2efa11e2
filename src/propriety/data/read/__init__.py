"""Table files. The reader settles syntax only, and keeps the text of each cell."""
