"""The trials of reads, decisions on events, sequences and reference tables. None needs a server."""
