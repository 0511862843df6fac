"""A sub-package for each file format. Importing one never loads another's library."""
