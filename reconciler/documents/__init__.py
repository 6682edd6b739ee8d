"""Bytes to plain trees, for manifests and for the Kubernetes files that they name."""

from reconciler.documents.reader import MAX_FILE_BYTES, Document, read_documents
from reconciler.documents.scalars import Plain, typed

__all__ = ["MAX_FILE_BYTES", "Document", "Plain", "read_documents", "typed"]
