# See docs/operations.md for the image and the Secret that this needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [namespace.yaml, rbac.yaml, deployment.yaml, service.yaml]

# No image is published. Build one, push it, and name it here. `.invalid` can never be a stranger's.
images:
  - {name: reconciler, newName: registry.invalid/reconciler, newTag: local}

configMapGenerator:
  - name: reconciler-manifests
    namespace: reconciler
    files: [manifests/cluster.yaml]
    # The daemon picks up edits, so they need not restart it.
    options: {disableNameSuffixHash: true}
