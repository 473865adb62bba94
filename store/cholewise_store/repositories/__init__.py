"""Every SQL query, by topic. Each function takes a `Snapshot` or a `Transaction`.

`get_` requires a value, `find_` may have none, `map_` returns a dict, `iter_` streams, and `append_` adds a sealed row.
"""
