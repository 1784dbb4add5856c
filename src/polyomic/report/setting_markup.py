"""The settings in a message, as HTML that shows them in the syntax of the interface that the reader chooses."""

from markupsafe import Markup

from polyomic.messages import Message, Setting
from polyomic.setting_syntax import format_fields, format_option, list_changes

#: `page.js` replaces the text by that of another interface.
_SETTING_TEMPLATE = Markup('<code class="setting" data-app="{}" data-python="{}">{}</code>')


def mark_up_settings(value: object) -> object:
    """Return `value` as HTML if it is a message that refers to a setting, and else unchanged."""
    if not isinstance(value, Message) or not value.settings:
        return value
    return Markup().join(_format_setting(part) if isinstance(part, Setting) else part for part in value.parts)


def _format_setting(setting: Setting) -> Markup:
    fields = format_fields(setting.name, list_changes(setting))
    return _SETTING_TEMPLATE.format(fields, str(setting).strip("`"), format_option(setting))
