"""Operating workflows: replay, backtests, releases, migration, statistics and evaluation."""
