# reconciler plan -f examples/kubernetes
# It uses kubectl's current context. The chart needs `helm` on the PATH.
apiVersion: reconciler/v1
kind: Backend
name: cluster
spec:
  provider: kubernetes
  namespace: shop
---
apiVersion: reconciler/v1
kind: KubernetesObject
name: namespace
spec:
  object:
    apiVersion: v1
    kind: Namespace
    metadata: {name: shop}
---
apiVersion: reconciler/v1
kind: KubernetesObject
name: settings
spec:
  object:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: settings}
    data: {CURRENCY: EUR}
---
apiVersion: reconciler/v1
kind: KubernetesBundle
name: web
dependsOn: [KubernetesObject/settings]
lifecycle:
  ignore: [/spec/replicas] # an autoscaler may change them
spec:
  files: [web/*.yaml]
---
apiVersion: reconciler/v1
kind: KubernetesBundle
name: login
spec:
  helm:
    chart: chart
    values: {user: shop}
