"""Keeps DNS records, Kubernetes objects and virtual machines equal to declarative manifests.

The public Python surface is `reconciler.providers` and `reconciler.conformance`.
"""

__version__ = "0.1.0"
