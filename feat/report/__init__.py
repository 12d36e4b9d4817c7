"""A result record as a person reads it: terminal text, figures and one HTML page."""
