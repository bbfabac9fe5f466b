"""The tables in spreadsheets: finding them, typing their columns, and querying them."""
