"""Moved to `treevote.files.roles`."""

from treevote.files.roles.ids import named_id_column as named_id_column
