"""The errors that a user is meant to read."""


class InputError(ValueError):
    """Bad input. The message names the cause and the way out; the command line prints it and exits with status 2."""


_NO_MEMORY = (
    "allocate memory",
    "out of memory",
    "bad_alloc",
    "can't start new thread",
    "failed to map segment",
)


def lacks_memory(error: BaseException | None) -> bool:
    """Whether the error, or one that led to it, is how Python, torch or the loader says that memory ran out."""
    if error is None:
        return False
    said = isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY)
    return said or lacks_memory(error.__cause__ or error.__context__)
