"""The sizes past which a bench's file is refused."""

from plurai_observability.util.json import MAX_DEPTH

MEGABYTE = 1024 * 1024
JSON_BYTES = 100 * MEGABYTE
# YAML is read about a hundred times as slowly as JSON.
YAML_BYTES = 5 * MEGABYTE
TABLE_BYTES = 20 * MEGABYTE
CASES = 100_000
ATTACHMENT_BYTES = 20 * MEGABYTE
# What a YAML file's aliases may stand for, written out.
ALIASED_VALUES = 1_000_000
ALIASED_CHARACTERS = 50_000_000
NESTING = MAX_DEPTH
TOO_DEEP = f"values are nested more than {NESTING} levels deep. Flatten them."
