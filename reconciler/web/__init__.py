"""The daemon's HTTP side. It only reads."""
