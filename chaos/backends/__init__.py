"""Each backend as the checker and a person's hands reach it: directly, with no product code."""
