"""Files to a revision of desired state that is valid as a whole, or not used at all."""
