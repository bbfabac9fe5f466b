"""The lock on what Cutaway stores. All reading and writing goes through `vault`."""
