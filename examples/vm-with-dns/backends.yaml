apiVersion: reconciler/v1
kind: Backend
name: vcenter
spec:
  provider: vsphere
  url: {fromEnv: VSPHERE_URL}
  username: {fromEnv: VSPHERE_USERNAME}
  password: {fromEnv: VSPHERE_PASSWORD}
---
apiVersion: reconciler/v1
kind: Backend
name: internal
spec:
  provider: coredns
  endpoints: [{fromEnv: ETCD_URL}]
  zones: [skydns.local]
