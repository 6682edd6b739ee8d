import json

import pytest
from reconciler_notes import Notes

from reconciler.conformance import ConditionalWrites, Harness, ProviderSuite


class NotesHarness(Harness):
    provider = Notes
    kind = "Note"
    values = ("milk", "eggs", "tea")

    def __init__(self, directory):
        self.directory = directory
        self.config = {"directory": directory}

    def spec(self, name, value):
        return {"name": name, "text": value}

    def read(self, name):
        return [json.loads(file.read_text())["text"] for file in self.directory.glob(f"{name}.*")]

    def plant(self, name, value):
        (self.directory / f"{name}.json").write_text(json.dumps({"text": value}))

    def alter(self, name, value):
        file = self.directory / f"{name}.json"
        file.write_text(json.dumps({**json.loads(file.read_text()), "text": value}))

    def delete(self, name):
        (self.directory / f"{name}.json").unlink()


class TestNotes(ProviderSuite, ConditionalWrites):
    @pytest.fixture
    def harness(self, tmp_path):
        return NotesHarness(tmp_path)
