"""The root exception and the model's exceptions."""


class CholewiseError(Exception):
    """An error that the user can correct. Its message may quote the user's input, so it is never logged."""


class InvalidFindingError(CholewiseError):
    """An unknown finding, an invalid value, or a combination of findings with zero probability."""


class InvalidFileError(CholewiseError):
    """An invalid model, policy, site or table file."""
