"""The data folder: where things are kept, who owns them, SQLite and the logs."""
