"""The exceptions."""


class Error(Exception):
    """Any failure of batchline's. If your own code raised, that exception is the `__cause__`."""

    sample: int | None = None
    """The index of the sample at fault, if one is."""


class ConfigError(Error, ValueError):
    """A setting, an argument or a variable is wrong, or asks for what cannot be done."""


class DataError(Error):
    """A sample or a file is damaged or past a limit, or your code raised on it."""


class StorageError(Error, OSError):
    """The operating system or a server refused something."""


class StalledError(Error, TimeoutError):
    """A timeout has passed."""


class DisconnectedError(Error):
    """Another rank or a service has died or left."""


class MismatchError(Error):
    """Two things that must agree do not: ranks, or a saved state and its loader."""


class DeviceError(Error):
    """A GPU or its driver failed, or there is none."""


for _class in (Error, *Error.__subclasses__()):
    _class.__module__ = "batchline"
