"""What lets `print` and Jupyter show a summary."""

from typing import Any, ClassVar


class Summarized:
    _summarizer: ClassVar[str]  # a function of `report.summaries`, which is imported only when something prints

    def _summary(self) -> Any:
        from markovgames.report import summaries

        return getattr(summaries, self._summarizer)(self)

    def __str__(self) -> str:
        return str(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()
