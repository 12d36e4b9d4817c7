"""Other programs' files, read into arrays in kT. Nothing is guessed that could change a number."""
