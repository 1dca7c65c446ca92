"""Errors, atomic files, digests, directories, CPU count, array types and log redaction."""
