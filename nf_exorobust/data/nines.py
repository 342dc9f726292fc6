"""The rows of nines that sources write where they have no value, with either sign."""

NINES = (999.0, 9_999.0, 99_999.0, 999_999.0, 9_999_999.0, 999.9, 9_999.9, 999.99, 9_999.99)
