"""Access logs as data: format strings and field maps, compiled to layouts that the native tokenizers run."""
