"""The command line: arguments, Hydra, exit status and progress bars."""
