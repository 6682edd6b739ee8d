"""Any Kubernetes object, alone or in a bundle, by discovery and server-side apply."""

from reconciler.providers.kubernetes.provider import Kubernetes

__all__ = ["Kubernetes"]
