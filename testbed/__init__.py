"""Real servers on loopback, for the tests, the demo, the benchmarks and the chaos run."""
