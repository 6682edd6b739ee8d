# With no kubeconfig, the Backend uses the Pod's service account.
apiVersion: reconciler/v1
kind: Backend
name: cluster
spec: {provider: kubernetes, namespace: default}
---
apiVersion: reconciler/v1
kind: KubernetesObject
name: hello
spec:
  object:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: hello}
    data: {greeting: delete me and I come back}
