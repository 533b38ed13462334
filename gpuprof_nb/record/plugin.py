"""`kp.Component`."""


class Component:
    """A measurement of your own. Set `name` and `description`, define what you need, and `kp.register` it.

    If a method raises, the component is switched off with a warning and the profile goes on.
    """

    name: str
    description: str = ""

    def unavailable(self) -> str | None:
        """Why it cannot run here, or None."""
        return None

    def start(self) -> None:
        """Called as a recording begins."""

    def stop(self) -> None:
        """Called as it ends, if `start` returned."""

    def enter(self, label: str) -> None:
        """Called as a stage, region, section or labelled kernel begins, on its thread."""

    def exit(self, label: str) -> None:
        """Called as it ends."""

    def read(self) -> dict[str, float]:
        """Running totals by name. Their change over each region becomes columns of `tree()`."""
        return {}
