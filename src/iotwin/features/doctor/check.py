"""What one trial found."""

from dataclasses import dataclass

from iotwin.support.errors import IotwinError

PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Check:
    """Without what is `required`, no twin can be made or run."""

    name: str
    ok: bool
    detail: str
    remedy: str = ""
    required: bool = False


def failed(name: str, error: IotwinError, remedy: str, *, required: bool = True) -> Check:
    detail = f"{error.place}: {error.cause}" if error.place else error.cause
    return Check(name, False, detail, error.remedy or remedy, required)
