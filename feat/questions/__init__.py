"""A chemist's questions, asked of one molecule or a list. Each is a thin layer over states and `free_energy`."""
