"""Messages and notes that refer to settings."""

import pickle

from polyomic.messages import Message, Setting
from polyomic.notes import Note


def test_message_spells_settings_in_python_syntax():
    message = Message(t"Set {Setting('folds', 4)} or {Setting('kinds', {'rna': 'counts'})}, not {Setting('seed')}.")
    assert message == "Set `folds=4` or `kinds={'rna': 'counts'}`, not `seed`."


def test_message_applies_conversions_and_format_specs():
    assert Message(t"{'rna'!r} has {1234:,} features") == "'rna' has 1,234 features"


def test_message_keeps_settings_of_nested_messages_and_templates():
    inner_message = Message(t"set {Setting('folds')}")
    inner_template = t"or {Setting('seed')}"
    message = Message(t"Please {inner_message} {inner_template}.")
    assert message.render(lambda setting: setting.name.upper()) == "Please set FOLDS or SEED."


def test_note_keeps_settings_topic_and_samples_when_pickled():
    note = pickle.loads(pickle.dumps(Note(t"Set {Setting('group')}.", "duplicates", ["a", "b", "c", "d"])))
    assert note == "Set `group`: 'a', 'b', 'c' and 1 more."
    assert (note.text, note.topic, note.settings) == ("Set `group`.", "duplicates", [Setting("group")])
