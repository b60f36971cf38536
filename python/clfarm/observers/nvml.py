"""Energy and power, under the names that Kernel Tuner gives them."""

from collections.abc import Sequence

from ..errors import UnsupportedError


class NVMLObserver:
    """Asks for `nvml_energy` in joules, or `nvml_power` in watts, from the device's own meter."""

    def __init__(self, observables: Sequence[str], **others: object) -> None:
        refused = [*(it for it in observables if it not in ("nvml_energy", "nvml_power")), *others]
        if refused:
            raise UnsupportedError(
                f"NVMLObserver has only nvml_energy and nvml_power here, and no {', '.join(refused)}"
            )
        self.observables = list(observables)
