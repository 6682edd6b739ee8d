"""Runs the planner against backends and the store.

A `Fleet` holds one `Controller` per backend, and a controller runs `Pass`es. `oneshot` drives a
fleet until nothing is left to do; `daemon` drives one for as long as it holds the lease.
"""
