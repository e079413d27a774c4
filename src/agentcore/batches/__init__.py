"""Reads a file of many inputs, one row at a time. A bad row carries its problem, and the others go on."""

from agentcore.batches.records import normalise_header
from agentcore.batches.rows import Row, count_rows, file_digest, read_rows, row_run_id

__all__ = ["Row", "count_rows", "file_digest", "normalise_header", "read_rows", "row_run_id"]
