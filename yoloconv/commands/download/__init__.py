"""Fetch official weights. The job is in `importing.downloads`, since the importer uses it too."""
