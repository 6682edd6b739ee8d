"""A fault is a function of a `Scene`. It undoes itself, and raises `Missed` if it never struck."""
