"""What `trainkit diagnose --json` printed, where it was saved in a run's folder."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from trainkit.notes import note

DIAGNOSIS = "diagnosis.json"


class Layer(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    lr: float | None = None
    rate: float | None = None
    gauss_newton: float | None = None


class Finding(BaseModel):
    code: str
    message: str


class Diagnosis(BaseModel):
    layers: list[Layer]
    findings: list[Finding]
    direction: str


def read_diagnosis(folder: Path) -> Diagnosis | None:
    if not (path := folder / DIAGNOSIS).is_file():
        return None
    try:
        return Diagnosis.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        note(f"{path} is not what `trainkit diagnose --json` prints, so it is left out")
        return None
