"""Settings in a report, in the syntax of each interface."""

import json

from polyomic.findings.issues import Issue
from polyomic.messages import Message, Setting
from polyomic.notes import Note
from polyomic.report.setting_markup import mark_up_settings


def test_mark_up_settings_spells_each_interface_and_escapes_names():
    markup = mark_up_settings(Message(t"In <b>, give {Setting('normalise', {'<b>': True})}."))
    assert markup == (
        'In &lt;b&gt;, give <code class="setting" data-app="Normalise (&lt;b&gt;): yes" '
        'data-python="normalise={&#39;&lt;b&gt;&#39;: True}">--normalise &#39;&lt;b&gt;=yes&#39;</code>.'
    )


def test_saved_note_and_warning_keep_their_settings():
    note = Note(t"`run` needs {Setting('folds')}, as in {Setting('folds', 4)} or {Setting('order', ['a', 'b'])}.", "")

    saved_note = Note(**json.loads(json.dumps(note.to_dict())))
    saved_warning = Issue(**json.loads(json.dumps(Issue.from_note(note).to_dict()))).to_note()

    assert len(note.settings) == 3
    assert saved_note.parts == saved_warning.parts == note.parts
