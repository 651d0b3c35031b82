"""What a user can say about how values are changed before they are clustered."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class PrepareOptions(BaseModel):
    """Each field is the flag of the same name. The steps are taken in this order."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    impute: bool = False
    transform: Literal["none", "log1p", "arcsinh"] = "none"
    cofactor: float = Field(5.0, gt=0, allow_inf_nan=False)  # 5 is usual in mass cytometry
    scale: Literal["auto", "none", "standard", "robust"] = "auto"
    components: int | None = Field(None, ge=1)
