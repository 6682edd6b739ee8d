"""Two real daemons on real servers, seeded faults, and a checker that trusts neither daemon."""
