"""The database. No other package holds SQL. Calls block, so the engine runs them in threads."""
