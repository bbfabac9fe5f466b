"""Files as blocks of text, with a module for each family of formats."""
