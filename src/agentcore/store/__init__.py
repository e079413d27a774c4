"""The journal, the mailbox and what is derived from them, on SQLite or PostgreSQL."""
