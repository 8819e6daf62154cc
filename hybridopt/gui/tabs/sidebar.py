"""The sidebar's fields as settings, and the column controls of an upload."""

from pathlib import Path

from shiny import Session, reactive, render, ui

from hybridopt.gui.analysis import FeatureSettings
from hybridopt.gui.job import Job, JobState
from hybridopt.gui.problems import TEST_FUNCTIONS, CatalogSource, FormulaSource
from hybridopt.gui.samples import SampleSettings
from hybridopt.gui.upload import UploadedFile, UploadSource, inspect_upload

DECIMAL_CHOICES = {"": "Detect", ".": "Point", ",": "Comma"}
NO_FILE_MESSAGE = "Waiting for a file. Choose one in the sidebar."


class Sidebar:
    """Reads only the fields that apply to the selected source, so a hidden field invalidates no result."""

    def __init__(self, session: Session) -> None:
        self._input = input = session.input
        self._file = reactive.value[UploadedFile | None](None)
        self._upload_count = 0
        self._inspection = Job(inspect_upload, self._file.get)

        @reactive.effect(priority=2)
        @reactive.event(input.upload_started)
        def discard_file() -> None:
            self._file.set(None)

        @reactive.effect(priority=1)
        @reactive.event(input.upload)
        def inspect_file() -> None:
            self._upload_count += 1
            self._file.set(UploadedFile(input.upload()[0]["name"], Path(input.upload()[0]["datapath"])))
            self._inspection.submit()

        @session.output(suspend_when_hidden=False)
        @render.ui
        def upload_fields() -> ui.TagChild:
            names, variables, objective = self._inspection.get_result()
            choices = {str(index): name for index, name in names.items()}
            return ui.TagList(
                ui.input_select(
                    self._get_field_id("objective"),
                    "Objective column",
                    {"": "Select…"} | choices if objective is None else choices,
                    selected="" if objective is None else str(objective),
                ),
                ui.input_checkbox_group(
                    self._get_field_id("variables"),
                    "Variable columns",
                    choices,
                    selected=list(map(str, variables)),
                ),
                ui.input_checkbox(self._get_field_id("drop_invalid"), "Drop invalid rows"),
                ui.input_select(self._get_field_id("decimal"), "Decimal mark", DECIMAL_CHOICES),
            )

        @reactive.effect
        def deselect_objective_as_variable() -> None:
            self._inspection.get_result()
            objective, field_id = input[self._get_field_id("objective")](), self._get_field_id("variables")
            if objective in (selected := input[field_id]() or ()):
                ui.update_checkbox_group(
                    field_id, selected=[index for index in selected if index != objective]
                )

    def get_sample_settings(self) -> SampleSettings | None:
        """Return None while the source is an upload that has not arrived."""
        input = self._input
        source: CatalogSource | FormulaSource | UploadSource | None
        if input.source() == "upload":
            source = self._get_upload_source()
            return source and SampleSettings(source, seed=input.seed())
        if input.source() == "formula":
            source = FormulaSource(input.formula(), input.variables(), input.lower(), input.upper())
        else:
            instance = 1 if input.function() in TEST_FUNCTIONS else input.instance()
            source = CatalogSource(input.function(), input.variables(), instance)
        return SampleSettings(source, input.points(), input.design(), input.seed())

    def get_feature_settings(self) -> FeatureSettings:
        return FeatureSettings(tuple(self._input.sets() or ()), self._input.blocks(), self._input.normalize())

    def _get_field_id(self, name: str) -> str:
        """Each upload has its own fields, so that a selection of columns never applies to another file."""
        return f"upload_{name}_{self._upload_count}"

    def _get_upload_source(self) -> UploadSource | None:
        file, state = self._file(), self._inspection.get_state()
        if file is None or state is JobState.RUNNING:
            return None
        if state is JobState.FAILED:
            return UploadSource(file)  # each job then fails with the same message
        fields = [
            self._input[self._get_field_id(name)]
            for name in ("variables", "objective", "decimal", "drop_invalid")
        ]
        if not all(field.is_set() for field in fields):
            return None
        variables, objective, decimal, drop_invalid = (field() for field in fields)
        objective_index = int(objective) if objective else None
        return UploadSource(file, tuple(map(int, variables or ())), objective_index, decimal, drop_invalid)
